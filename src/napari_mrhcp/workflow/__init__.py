"""What a user does. `project.Project` binds these functions as its methods."""
