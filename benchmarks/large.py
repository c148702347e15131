"""A 2 GB target, a 1 GB checkpoint and 100,000 source files."""

import time

from benchmarks.measuring import oneread, write_study

TRAIN = """
with (trial.out / "model.bin").open("wb") as file:
    for _ in range(trial.config["megabytes"]):
        file.write(bytes(1_000_000))
return {"m0": 1}
"""


def study(folder, megabytes=1, **settings):
    return write_study(folder, TRAIN, 1, 1, base={"megabytes": megabytes}, **settings)


def main(folder):
    small = oneread(study(folder / "small"), "run", "--evaluate", watch=True)
    big = oneread(study(folder / "checkpoint", 1000), "run", "--evaluate", watch=True)
    print(
        f"peak with a 1 MB checkpoint {small.megabytes:.0f} MB, with 1 GB {big.megabytes:.0f} MB",
        flush=True,
    )

    home = study(folder / "target")
    with (home / "target.txt").open("wb") as file:
        file.truncate(2 * 10**9)
    cost = oneread(home, "run", "--evaluate", watch=True)
    print(
        f"sealing and opening 2 GB: peak {cost.megabytes:.0f} MB, {cost.seconds:.0f} s", flush=True
    )

    home = study(folder / "files", source="source", rehearse="source/0")
    for n in range(100_000):
        (home / f"source/{n // 1000}").mkdir(parents=True, exist_ok=True)
        (home / f"source/{n // 1000}/{n}.txt").write_text(str(n))
    time.sleep(2)  # a digest is cached only once its file has been left alone that long
    first, second = (oneread(home, "search").seconds for _ in range(2))
    print(f"100,000 source files: first search {first:.1f} s, second {second:.1f} s", flush=True)
