import os
import sys
import time

import pytest

from tooltare.errors import UpstreamError
from tooltare.gateway.upstream.manifest import KEPT_SECONDS, ServerManifest, write_manifest
from tooltare.gateway.upstream.process import batch_line, command_of
from tooltare.settings import Server


def test_a_batch_files_arguments_stay_text():
    words = [r"C:\Program Files\npx.cmd", "https://x.example/?a=1&b=2", 'say "hi" | more', "%PATH%", "C:\\data\\", ""]
    assert batch_line(words) == (
        r""""C:\Program Files\npx.cmd" "https://x.example/?a=1&b=2" "say ""hi"" | more" """
        r'''"%%cd:~,%PATH%%cd:~,%" "C:\data\\" ""'''
    )
    with pytest.raises(UpstreamError, match="line break"):
        batch_line(["npx.cmd", "one\ntwo"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX program")
def test_the_working_folder_is_searched_only_when_path_names_it(project):
    (project / "sub" / "bin").mkdir(parents=True)
    for file in (project / "planted", project / "sub" / "bin" / "own"):
        file.touch(mode=0o700)
    with pytest.raises(UpstreamError, match="no program"):
        command_of(Server(command="planted"), {"PATH": f"/nowhere{os.pathsep}"})
    found = command_of(Server(command=" own ", cwd=str(project / "sub")), {"PATH": "bin"})
    assert found.words == (str(project / "sub" / "bin" / "own"),)


@pytest.mark.parametrize("line", ["TOKEN=t-123456789 npx x", "cd app && node x t-123456789", "/no/such x t-123456789"])
def test_a_command_that_needs_a_shell_is_refused_without_quoting_it(line):
    with pytest.raises(UpstreamError, match="arguments in `args`") as refusal:
        command_of(Server(command=line), {})
    assert "t-123456789" not in str(refusal.value)


def test_lists_that_nobody_has_used_for_long_leave_the_cache(tmp_path):
    card = ServerManifest(time.time(), 0, False, {}, "", {})
    for name in ("old", "recent"):
        write_manifest(tmp_path / name, card)
    os.utime(tmp_path / "old", (0, time.time() - KEPT_SECONDS - 1))
    write_manifest(tmp_path / "new", card)
    assert {file.name for file in tmp_path.iterdir()} == {"recent", "new"}
