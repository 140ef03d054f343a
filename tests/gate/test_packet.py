import base64
import html
import json
import os
import random
import tempfile
from urllib.parse import quote, quote_plus

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from suffice.packet import (
    DamagedPacket,
    canonical,
    clear_packet,
    load_signer,
    open_packet,
    write_packet,
)
from suffice.packet.masking import Scrubber
from suffice.system.errors import UsageError

FILES = {"a.json": b"{}\n", "logs/b.log": [b"one", b"two"]}
TOKEN = "ghx_9fQ2mLw7Zr4TbV8kNc3YdH6sJp1XeA5u"


def key_pair(folder, name):
    key, encoding = Ed25519PrivateKey.generate(), pem.Encoding.PEM
    private, public = folder / f"{name}.pem", folder / f"{name}.pub"
    private.write_bytes(key.private_bytes(encoding, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    form = pem.PublicFormat.SubjectPublicKeyInfo
    public.write_bytes(key.public_key().public_bytes(encoding, form))
    return key, private, public


def test_a_new_packet_replaces_the_old_one_whole(tmp_path):
    write_packet(tmp_path / "p", "x", {"old": b""})
    sealed = write_packet(tmp_path / "p", "x", FILES)
    packet = open_packet(tmp_path / "p" / "a.json")
    assert (packet.read("logs/b.log"), sorted(packet.files)) == (b"onetwo", sorted(FILES))
    assert os.listdir(tmp_path) == ["p"]
    assert packet.digest == sealed


def test_other_files_are_never_removed(tmp_path):
    write_packet(tmp_path / "p", "x", FILES)
    (tmp_path / "p" / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"notes\.txt"):
        clear_packet(tmp_path / "p")
    assert [path.name for path in tmp_path.rglob("*.*")] == ["notes.txt"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace('"a.json"', '"../a.json"'),
        lambda text: text.replace('"kind"', '"kind":"y","kind"'),
        lambda text: text.replace('"kind"', '"more":' + "[" * 100_000 + ',"kind"'),
        lambda text: text + " " * 2**20,
    ],
)
def test_a_hostile_manifest_is_damage(tmp_path, edit):
    write_packet(tmp_path / "p", "x", FILES)
    manifest = tmp_path / "p" / "manifest.json"
    manifest.write_bytes(edit(manifest.read_text()).encode())
    with pytest.raises(DamagedPacket):
        open_packet(tmp_path / "p")


def test_a_number_too_large_to_add_up_is_damage(tmp_path):
    files = {"text": canonical(['"[1e308]', 1e-9]), "number": canonical(["\\", 1e308])}
    write_packet(tmp_path / "p", "x", files)
    assert open_packet(tmp_path / "p").load("text", list) == ['"[1e308]', 1e-9]
    with pytest.raises(DamagedPacket, match="out of range"):
        open_packet(tmp_path / "p").load("number", list)


def test_a_signature_is_standard_dsse_and_binds_one_key(tmp_path):
    (key, private, public), (_, _, other) = key_pair(tmp_path, "a"), key_pair(tmp_path, "b")
    sealed = write_packet(folder := tmp_path / "p", "x", FILES, load_signer(private))
    assert open_packet(folder, key=public).digest == sealed
    envelope = json.loads(signature := (folder / "signature.dsse.json").read_bytes())
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    message = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    key.public_key().verify(base64.b64decode(envelope["signatures"][0]["sig"]), message)
    assert json.loads(payload)["subject"][0]["digest"] == {"sha256": sealed}
    with pytest.raises(DamagedPacket, match="not signed by"):
        open_packet(folder, key=other)
    with pytest.raises(UsageError, match="public key"):
        open_packet(folder, key=private)
    write_packet(folder, "x", {"a.json": b"forged"}, load_signer(private))
    (folder / "signature.dsse.json").write_bytes(signature)
    with pytest.raises(DamagedPacket, match="another packet"):
        open_packet(folder, key=public)
    write_packet(folder, "x", FILES)
    with pytest.raises(DamagedPacket, match="not signed"):
        open_packet(folder, key=public)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (f"a {TOKEN} b", "a *** b"),
        (f"assert '{TOKEN[:5]}...{TOKEN[-6:]}' == ''", "assert '***...***' == ''"),
        (f"{TOKEN[:9]}\x1b[0m{TOKEN[9:]}", "***"),
        ("mysql -phunter2 b'\\x00hunter2_'", "mysql -p*** b'\\x00***_'"),
        ("mysql -pguest as guest in test_guests", "mysql -p*** as *** in test_guests"),
        (repr("line one of key\nline two of key"), "'***'"),
        ("login as p@ss/word9", "login as ***"),
        ("https://me:unlisted@example.invalid/x", "https://***@example.invalid/x"),
        ("self = environ({'EDITOR': 'vi'})\nnext", "self = environ(***)\nnext"),
        ("false Ada /run/agent", "false Ada /run/agent"),
        ("bad \udcff name", "bad \\udcff name"),
    ],
)
def test_secrets_are_masked(tmp_path, text, clean):
    environ = {
        "GH_TOKEN": TOKEN,
        "PGPASSWORD": "hunter2",
        "MYSQL_PWD": "guest",
        "deployKey": "line one of key\nline two of key",
        "DATABASE_URL": "postgres://me:p%40ss%2Fword9@db/x",
        "USE_AUTH": "false",
        "GIT_AUTHOR_NAME": "Ada",
    }
    assert Scrubber(tmp_path, environ)(text) == clean


@pytest.mark.parametrize("spell", [json.dumps, html.escape, quote, quote_plus, str.encode])
def test_a_short_secret_is_masked_as_programs_spell_it(tmp_path, spell):
    secret = 'é "k9/<x'
    text = f"{spell(secret)} {spell(secret)!r}"
    assert "k9" not in Scrubber(tmp_path, {"DB_PASSWORD": secret})(text)


def test_any_long_piece_of_a_secret_is_masked(tmp_path):
    scrub, chance = Scrubber(tmp_path, {"API_KEY": TOKEN}), random.Random(1)
    for _ in range(200):
        start = chance.randrange(len(TOKEN) - 11)
        assert scrub(f"<{TOKEN[start : chance.randint(start + 12, len(TOKEN))]}>") == "<***>"


def test_paths_of_this_machine_are_left_out(tmp_path):
    scrub, sep = Scrubber(tmp_path / "repo", {}), os.sep
    assert scrub(f"{tmp_path}{sep}repo{sep}a.py in {tmp_path}{sep}repo") == "a.py in ."
    assert scrub(f"{tempfile.gettempdir()}{sep}x") == f"<tmp>{sep}x"
    assert scrub('File "/opt/env/lib/python3.12/os.py"') == 'File "<prefix>/lib/python3.12/os.py"'
    assert scrub("GET /users/1 and lib/python3/x") == "GET /users/1 and lib/python3/x"
