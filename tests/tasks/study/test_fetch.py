import hashlib
import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.load import Download, fetch

CONTENT = b"a,y\n1,0\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("THRESHGRID_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "good.csv").write_bytes(CONTENT)
    (tmp_path / "bad.csv").write_bytes(CONTENT[:-1])
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as http:
        Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def download(*urls):
    return Download("rows.csv", hashlib.sha256(CONTENT).hexdigest(), urls, credit="")


def test_the_next_address_is_tried_and_the_file_is_kept(server):
    path = fetch(download(f"{server}/gone.csv", f"{server}/bad.csv", f"{server}/good.csv"))
    assert path.read_bytes() == CONTENT
    assert fetch(download(f"{server}/gone.csv")) == path


def test_a_wrong_checksum_leaves_no_file(server):
    wanted = download(f"{server}/bad.csv")
    with pytest.raises(InputError, match="wrong checksum"):
        fetch(wanted)
    assert not wanted.path.exists()


def test_offline_it_says_where_to_put_the_file(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        wanted = download(f"http://127.0.0.1:{closed.getsockname()[1]}/good.csv")
        with pytest.raises(InputError, match=f"put it at {wanted.path}"):
            fetch(wanted)
