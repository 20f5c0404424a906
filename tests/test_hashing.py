import hashlib

from hubport.hashing import Hasher


def test_a_file_that_is_saved_again_after_its_hashing_began_is_hashed_anew(tmp_path):
    (path := tmp_path / "model.pt").write_bytes(b"first")
    (hasher := Hasher()).start_on_largest(tmp_path)
    assert hasher.start({"a": path}).result() == {"a": hashlib.sha256(b"first").hexdigest()}

    path.write_bytes(b"the second")

    assert hasher.start({"a": path}).result() == {"a": hashlib.sha256(b"the second").hexdigest()}
