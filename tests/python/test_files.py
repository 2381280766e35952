"""Files that NumPy and safetensors write, and their reading of ours."""

import json
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

from support import ROOT, build_against_package

COMMAND = Path(sys.executable).with_name("gradcheck")
NUMPY_TYPES = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1", "c16", "c8"]
FLOAT8 = {
    "f8_e4m3": torch.float8_e4m3fn,
    "f8_e5m2": torch.float8_e5m2,
    "f8_e4m3fnuz": torch.float8_e4m3fnuz,
    "f8_e5m2fnuz": torch.float8_e5m2fnuz,
    "f8_e8m0": torch.float8_e8m0fnu,
}
COMPUTED = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "i32": torch.int32,
    "i16": torch.int16,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
    "c64": torch.complex64,
}
UNSIGNED = {"u16": torch.uint16, "u32": torch.uint32, "u64": torch.uint64}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    source = ROOT / "tests/python/copy_tensors.cpp"
    built = build_against_package(tmp_path_factory.mktemp("copy"), "add_executable", f'"{source}"')
    return lambda *paths: subprocess.run([built / "built", *paths], check=True)


def run(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False)


def save(path, array, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version=version)


@pytest.mark.parametrize("code", NUMPY_TYPES)
def test_an_array_reads_the_same_in_each_version_order_and_byte_order(code):
    array = np.arange(24).reshape(2, 3, 4) % 5
    array = (array * (1 + 2j) if code[0] == "c" else array).astype(code)
    np.save("right.npy", array.astype("c16"))
    np.save("wrong.npy", array[::-1].astype("c16"))
    for version, order, ending in [((1, 0), "C", ">"), ((2, 0), "F", "<"), ((3, 0), "F", ">")]:
        save("a.npy", array.astype(ending + code, order=order), version)
        assert run("diff", "a.npy", "right.npy", "--threshold", "0").returncode == 0
        assert run("diff", "a.npy", "wrong.npy").returncode == 1


def test_tofile_and_bfloat16_arrays_are_read():
    array = np.linspace(-2, 2, 12).reshape(3, 4).astype(ml_dtypes.bfloat16)
    np.save("a.npy", array)
    array.astype("f4").tofile("a.bin")
    assert run("diff", "a.npy", "a.bin", "--threshold", "0").returncode == 0


def test_unsigned_integers_above_two_to_the_63_are_exact():
    np.save("a.npy", np.array(2**64 - 1, "u8"))
    np.save("b.npy", np.array(2**64 - 2, "u8"))
    assert "18446744073709551615  18446744073709551614" in run("diff", "a.npy", "b.npy").stdout


def test_pickles_and_archives_are_refused():
    np.save("objects.npy", np.array([{}], dtype=object))
    np.savez("many.npz", a=np.zeros(1))
    torch.save(torch.zeros(1), "model.bin")
    for name, cause in [
        ("objects.npy", "pickled"),
        ("many.npz", "archive"),
        ("model.bin", "pickle"),
    ]:
        done = run("diff", name, name)
        assert done.returncode == 2
        assert name in done.stderr and cause in done.stderr


@pytest.mark.parametrize("dtype", FLOAT8.values(), ids=FLOAT8)
def test_every_8_bit_float_has_pytorchs_value(dtype):
    values = torch.arange(256, dtype=torch.uint8).view(dtype)
    safetensors.torch.save_file({"x": values}, "a.safetensors")
    np.save("b.npy", values.float().numpy())
    assert run("diff", "a.safetensors", "b.npy", "--threshold", "0", "--equal-nan").returncode == 0
    assert run("diff", "a.safetensors", "a.safetensors").returncode == 1


def test_a_manifest_lists_every_dtype():
    dtypes = COMPUTED | UNSIGNED | FLOAT8
    tensors = {f"層.{name}": torch.ones(2, 3).to(dtype) for name, dtype in dtypes.items()}
    tensors["層.f4"] = torch.zeros(2, 3, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    safetensors.torch.save_file(tensors, "a.safetensors", metadata={"format": "pt"})
    listed = json.loads(run("manifest", "write", "a.safetensors", "-o", "-").stdout)["tensors"]
    assert listed.pop("層.f4") == {"shape": [2, 6], "dtype": "f4"}
    assert listed == {f"層.{name}": {"shape": [2, 3], "dtype": name} for name in dtypes}
    assert run("diff", "a.safetensors", "a.safetensors").returncode == 0


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 4)])
def test_the_packages_read_our_copies_of_their_files(copy, shape):
    values = 100 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    tensors = {f"é.{name}": values.clone().to(dtype) for name, dtype in COMPUTED.items()}
    safetensors.torch.save_file(tensors, "theirs.safetensors", metadata={"ü": "1"})
    copy("theirs.safetensors", "ours.safetensors")
    with safetensors.safe_open("ours.safetensors", "pt") as ours:
        assert ours.metadata() == {"ü": "1"}
        read = {name: ours.get_tensor(name) for name in ours.offset_keys()}
    torch.testing.assert_close(read, tensors, rtol=0, atol=0)

    for code in ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u1", "b1", "c16", "c8"]:
        array = values.numpy().astype(code)
        np.save("theirs.npy", array.astype(">" + code, order="F"))
        copy("theirs.npy", "ours.npy")
        np.testing.assert_array_equal(np.load("ours.npy"), array, strict=True)


def test_the_manuals_commands_pass(monkeypatch):
    monkeypatch.setenv("PATH", str(COMMAND.parent), prepend=":")
    subprocess.run([ROOT / "docs/examples/golden.sh"], check=True)
