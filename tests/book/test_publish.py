import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from cotlen.book.manifest import MANIFEST_NAME, compute_digest
from cotlen.book.publish import publish_site, require_publishable
from cotlen.errors import CotlenError

FIRST_BUILD = {"index.html": "1", "book/page.html": "1", "removed/page.html": "1"}
SECOND_BUILD = {"index.html": "2", "book/page.html": "2", "added/page.html": "2"}
USER_FILES = {"CNAME": "book.example", ".git/HEAD": "ref", "book/notes.txt": "mine"}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_NAME)
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


@pytest.fixture
def output_directory(tmp_path):
    publish_site(write_files(tmp_path / "first", FIRST_BUILD), tmp_path / "html")
    return write_files(tmp_path / "html", USER_FILES)


@pytest.fixture
def second_build(tmp_path):
    return write_files(tmp_path / "second", SECOND_BUILD)


def test_a_rebuild_replaces_only_generated_files(output_directory, second_build):
    publish_site(second_build, output_directory)
    assert read_files(output_directory) == SECOND_BUILD | USER_FILES
    assert not (output_directory / "removed").exists()


@pytest.mark.parametrize("name", ["index.html", "removed/page.html", "added/page.html", "added"])
def test_a_users_file_at_a_generated_path_is_named_and_kept(output_directory, second_build, name):
    write_files(output_directory, {name: "mine"})
    with pytest.raises(CotlenError, match=f"{name} was (modified|not written)"):
        publish_site(second_build, output_directory)
    assert read_files(output_directory) == FIRST_BUILD | USER_FILES | {name: "mine"}


@pytest.mark.parametrize("name", ["book", "removed", "added", "index.html", MANIFEST_NAME])
def test_a_symbolic_link_inside_the_site_is_never_followed(output_directory, second_build, tmp_path, name):
    outside = tmp_path / "outside"
    outside.mkdir()
    (output_directory / "added").mkdir()
    (output_directory / name).rename(outside / name)
    (output_directory / name).symlink_to(outside / name)
    expected = read_files(outside)
    with pytest.raises(CotlenError, match="not written by cotlen"):
        publish_site(second_build, output_directory)
    assert read_files(outside) == expected and (output_directory / name).is_symlink()


def test_a_site_that_is_a_symbolic_link_stays_one(output_directory, second_build, tmp_path):
    (tmp_path / "link").symlink_to(output_directory)
    publish_site(second_build, tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and read_files(output_directory) == SECOND_BUILD | USER_FILES


@pytest.mark.parametrize("name", ["../outside.txt", "{tmp_path}/outside.txt", ".git/HEAD"])
def test_a_manifest_cannot_name_paths_outside_the_site(output_directory, second_build, tmp_path, name):
    write_files(tmp_path, {"outside.txt": "mine"})
    name = name.format(tmp_path=tmp_path)
    manifest = json.loads((output_directory / MANIFEST_NAME).read_text())
    manifest["files"][name] = [compute_digest(output_directory / name)]
    (output_directory / MANIFEST_NAME).write_text(json.dumps(manifest))
    with pytest.raises(CotlenError, match="is damaged"):
        publish_site(second_build, output_directory)
    assert (output_directory / name).exists()


@pytest.mark.parametrize("content", ["", "[]", '{"files": []}', '{"files": {"index.html": 1}}'])
def test_a_damaged_manifest_is_named(output_directory, content):
    (output_directory / MANIFEST_NAME).write_text(content)
    with pytest.raises(CotlenError, match=f"{MANIFEST_NAME} is damaged; delete it"):
        require_publishable(output_directory)


@pytest.mark.parametrize("failing_call", range(6))
def test_a_failed_update_restores_the_previous_site(
    output_directory, second_build, monkeypatch, failing_call
):
    call_indices = count()
    rename = Path.rename

    def rename_or_fail(source, target):
        if next(call_indices) == failing_call:
            raise OSError("No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(OSError, match="No space"):
        publish_site(second_build, output_directory)
    assert read_files(output_directory) == FIRST_BUILD | USER_FILES
    publish_site(second_build, output_directory)
    assert read_files(output_directory) == SECOND_BUILD | USER_FILES


def test_every_intermediate_state_can_be_rebuilt(output_directory, second_build, tmp_path, monkeypatch):
    snapshots = []
    rename = Path.rename

    def snapshot_and_rename(source, target):
        snapshots.append(shutil.copytree(output_directory, tmp_path / f"snapshot-{len(snapshots)}"))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", snapshot_and_rename)
        publish_site(second_build, output_directory)
    assert len(snapshots) == 6
    for snapshot in snapshots:
        publish_site(second_build, snapshot)
        assert read_files(snapshot).items() >= (SECOND_BUILD | USER_FILES).items()


@pytest.mark.parametrize(("title", "is_cotlen"), [("cotlen: when more is less", True), ("My book", False)])
def test_a_site_without_a_manifest_is_updated_only_if_it_is_this_book(
    second_build, tmp_path, title, is_cotlen
):
    files = USER_FILES | {
        ".buildinfo": "",
        "index.html": '<meta http-equiv="Refresh" content="0; url=book/index.html" />\n',
        "book/index.html": f"<title>Front &#8212; {title}</title>",
    }
    directory = write_files(tmp_path / "html", files)
    if is_cotlen:
        publish_site(second_build, directory)
    else:
        with pytest.raises(CotlenError, match="choose another --out"):
            publish_site(second_build, directory)
    assert read_files(directory) == (files | SECOND_BUILD if is_cotlen else files)


def test_a_file_in_place_of_the_output_directory_is_rejected(tmp_path):
    (tmp_path / "html").touch()
    for path in (tmp_path / "html", tmp_path / "html" / "html"):
        with pytest.raises(CotlenError, match=r"not a (writable )?directory"):
            require_publishable(path)
