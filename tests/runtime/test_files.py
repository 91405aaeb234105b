import os
from pathlib import Path

import pytest

from selfrag import InvalidInputError
from selfrag.runtime.files import replacing


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as file:
            file.write("words")
        assert (pipe.is_fifo(), reader.read()) == (True, b"words")


def test_a_link_stays_and_its_target_is_replaced(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    link.symlink_to(target)
    with replacing(link) as file:
        file.write("new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")


def test_an_empty_path_is_refused_as_the_folder_that_it_names():
    with pytest.raises(InvalidInputError, match="it is a folder"), replacing(Path()):
        pass
