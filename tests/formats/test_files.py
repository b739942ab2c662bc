import errno
import re

import pytest

from clnn.formats.files import replacing
from tests.helpers import posix_only


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "out"
    path.write_text("earlier")
    with pytest.raises(OSError, match=re.escape(f"full: {str(path)!r}")), replacing(path) as stream:
        stream.write(b"half")
        raise OSError(errno.ENOSPC, "full")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["earlier"]


@posix_only
def test_links_and_permissions_are_kept(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with replacing(link) as stream:
        stream.write(b"new")
    assert link.is_symlink() and path.read_text() == "new" and path.stat().st_mode & 0o777 == 0o600
