import pickle
from pathlib import Path

import pytest

from napari_mrhcp.core import errors
from napari_mrhcp.core.errors import Cancelled, MissingImageError, MrhcpError, Remedy

KINDS = [
    kind for kind in vars(errors).values() if type(kind) is type and issubclass(kind, MrhcpError)
]


@pytest.mark.parametrize("kind", KINDS)
def test_an_error_crosses_to_another_process_whole(kind):
    error = kind() if kind is Cancelled else kind("it broke.", path=Path("a: the b.tif"))
    back = pickle.loads(pickle.dumps(error))
    assert (type(back), str(back), vars(back)) == (kind, str(error), vars(error))


def test_an_error_prints_its_path_problem_and_remedy():
    error = MissingImageError("it is gone.", path="a.tif")
    assert str(error) == f"a.tif: it is gone. {Remedy.RELINK}"
    assert error.with_advice("Look.") == "a.tif: it is gone. Look."
    assert str(MrhcpError("No.")) == "No."
