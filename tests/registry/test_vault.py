import pyrage
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneread import InputError
from oneread.platform import digests
from oneread.platform.inventory import Inventory
from oneread.registry.target.vault import Splitter, Vault


def inventory_of(files):
    listing = {name: digests.of_bytes(content) for name, content in files.items()}
    return Inventory(files=listing, sizes={name: len(content) for name, content in files.items()})


@settings(max_examples=40)
@given(st.lists(st.binary(max_size=40), min_size=1, max_size=5), st.integers(1, 50))
def test_files_come_back_as_they_went_in_however_the_stream_is_cut(
    tmp_path_factory, contents, size
):
    folder = tmp_path_factory.mktemp("vault")
    files = {f"class {n}/ü.bin": content for n, content in enumerate(contents)}
    stream, vault = b"".join(contents), Vault(folder)
    cipher, _ = vault.put(
        inventory_of(files), (stream[i : i + size] for i in range(0, len(stream), size))
    )
    splitter = Splitter(inventory_of(files), folder / "out")
    vault.get(cipher, splitter.write)
    assert splitter.finish() == []
    assert {name: (folder / "out" / name).read_bytes() for name in files} == files


def test_a_sealed_target_is_plain_age_under_a_private_key(tmp_path):
    vault, content = Vault(tmp_path), bytes(range(256)) * 9000
    cipher, _ = vault.put(inventory_of({"a": content}), [content])
    key = tmp_path / "vault/key.txt"
    identity = pyrage.x25519.Identity.from_str(key.read_text().strip())
    assert pyrage.decrypt(vault.path(cipher).read_bytes(), [identity]) == content
    assert key.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("sent", [b"abX", b"ab", b"abcd"])
def test_bytes_that_are_not_the_inventorys_are_not_sealed(tmp_path, sent):
    with pytest.raises(InputError, match="changed while"):
        Vault(tmp_path).put(inventory_of({"a": b"abc"}), [sent])
    assert {path.suffix for path in (tmp_path / "vault").iterdir()} <= {".txt", ".lock"}


@pytest.mark.parametrize("name", ["../up", "/etc/up", "a/../../up"])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    with pytest.raises(InputError, match="leads out"):
        Splitter(inventory_of({name: b"x"}), tmp_path / "out")
