"""The times of `gradcheck diff` and `gradcheck manifest` on large files."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import torch

from speed_table import Row, at_most, duration

COMMAND = Path(__file__).parents[2] / "build" / "bin" / "gradcheck"


def quickest(*command: str | Path, status: int = 0) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        times.append(time.perf_counter() - start)
        if done.returncode != status:
            raise RuntimeError(f"{command}: expected status {status}, got {done.returncode}")
    return min(times)


def beside_cmp() -> Iterator[Row]:
    generator = torch.Generator().manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        first, second = (Path(folder, f"{name}.safetensors") for name in "ab")
        for dtype, count in ((torch.float32, 1), (torch.bfloat16, 1), (torch.bfloat16, 128)):
            values = torch.randn(10**9 // dtype.itemsize, generator=generator, dtype=dtype)
            peer = 0.0
            for kind, path, factor, flags, status in (
                ("", first, 1, [], 0),
                ("equal", second, 1, [], 0),
                ("close", second, 1.01, ["--rtol", "0.1"], 0),
                ("all wrong", second, 2, [], 1),
            ):
                parts = (factor * values).chunk(count)
                safetensors.torch.save_file({str(i): part for i, part in enumerate(parts)}, path)
                if path == first:
                    continue
                peer = peer or quickest("cmp", first, second)
                own = quickest(COMMAND, "diff", second, first, *flags, status=status)
                detail = f"{duration(own)} / {duration(peer)}"
                yield at_most(f"{dtype}, {count} in a file, {kind}", detail, own / peer, 2)


def write_hollow_checkpoint(folder: Path, shards: int, tensors_per_shard: int) -> None:
    """100 GB in sparse files."""
    size = 10**11 // shards // tensors_per_shard // 2 * 2
    weight_map: dict[str, str] = {}
    for shard in range(shards):
        path = folder / f"model-{shard:05}.safetensors"
        header = {
            f"model.layers.{shard}.mlp.experts.{i}.weight": {
                "dtype": "BF16",
                "shape": [1, size // 2],
                "data_offsets": [i * size, (i + 1) * size],
            }
            for i in range(tensors_per_shard)
        }
        weight_map |= dict.fromkeys(header, path.name)
        text = json.dumps(header).encode()
        with path.open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.truncate(file.tell() + tensors_per_shard * size)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def manifests() -> Iterator[Row]:
    for tensors_per_shard in (40, 2000):
        with tempfile.TemporaryDirectory() as folder:
            write_hollow_checkpoint(Path(folder), 25, tensors_per_shard)
            manifest = Path(folder, "manifest.json")
            for words in (["write", folder, "-o"], ["check", folder]):
                seconds = quickest(COMMAND, "manifest", *words, manifest)
                yield at_most(f"{words[0]}, {25 * tensors_per_shard} tensors", "", seconds, 1)
