import runpy
import traceback
from pathlib import Path

from touchgym.storage.dependencies import record_dependencies


def test_a_callers_source_is_no_dependency_when_a_library_inspects_the_stack():
    Path("caller.py").write_text("def call(function):\n    return function()\n")
    Path("gains.py").write_text("1.5")
    call = runpy.run_path(str(Path("caller.py").resolve()))["call"]
    with record_dependencies() as recorder:
        assert "return function()" in "".join(call(traceback.format_stack))
        Path("gains.py").read_text()
    assert list(recorder.get_hashes()) == ["file gains.py"]
