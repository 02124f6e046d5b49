import pytest


@pytest.fixture
def tools(dock, session):
    """The dock, on its Tools tab."""
    dock.tabs.setCurrentIndex(dock.tabs.count() - 1)
    return dock


@pytest.fixture
def take(tools, user, settle):
    """Press a tool's button."""

    def press(name):
        user.press(name)
        settle()

    return press
