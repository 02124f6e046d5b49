"""The command that shows what the plugin does."""

from pathlib import Path
from typing import Annotated

import typer

from napari_mrhcp.cli.common import progress_bar


def demo(
    folder: Annotated[Path, typer.Argument(help="Where to keep the project.")] = Path("mrhcp-demo"),
    no_gui: Annotated[
        bool, typer.Option("--no-gui", help="Write a picture and a table instead.")
    ] = False,
) -> None:
    """Try the plugin on synthetic neutrophil micrographs. Nothing is downloaded."""
    from napari_mrhcp.cli.window import why_no_window
    from napari_mrhcp.demo.project import DETECTED, make_demo, summary, write_results

    with progress_bar() as progress:
        project = make_demo(folder, progress)
    with project:
        print(f"The demo project, of synthetic micrographs, is in {project.folder}")
        print(summary(project), flush=True)
        if not no_gui:
            if not (problem := why_no_window()):
                from napari_mrhcp.ui.launch import launch

                launch(project, DETECTED)
                return
            print(f"napari cannot open: {problem}")
        picture, table = write_results(project)
        print(f"The coloured picture: {picture}\nThe table: {table}")
        print(f'To review the objects in napari: mrhcp open "{project.folder}"')
