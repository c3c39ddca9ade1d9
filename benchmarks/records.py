"""The public benchmark records, with their customary splits."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat

import nncontrol as nc


class Case(NamedTuple):
    """Errors are multiplied by `unit`, or divided by the test output's spread if it is None."""

    train: nc.Record | list[nc.Record]
    tests: list[list[nc.Record]]
    warmup: int
    unit: float | None

    def errors(self, simulate: Callable[[nc.Record, int], np.ndarray]) -> list[float]:
        def error(record: nc.Record) -> float:
            rms = np.sqrt(
                ((simulate(record, self.warmup) - record.y)[:, self.warmup :] ** 2).mean(1)
            )
            return np.mean(rms * self.unit if self.unit else rms / record.y.std(axis=1))

        return [float(np.mean([error(record) for record in test])) for test in self.tests]


def split(columns: np.ndarray, inputs: int, dt: float) -> Case:
    record = nc.Record(columns.T[:inputs], columns.T[inputs:], dt)
    cut = int(0.7 * len(record) + 1e-6)
    return Case(record[:cut], [[record[cut:]]], 20, None)


def silverbox(data: Path) -> Case:
    file = loadmat(data / "silverbox/SNLS80mV.mat")
    record = nc.Record(file["V1"], file["V2"], 1 / 610.35)
    tests = [[record[105712:127400]], [record[100:40575]], [record[100:32100]]]
    return Case(record[40650:105712], tests, 50, 1e3)


def wiener_hammerstein(data: Path) -> Case:
    file = pd.read_csv(data / "wiener_hammerstein/WienerHammerBenchmark.csv")
    record = nc.Record(file.uBenchMark, file.yBenchMark, 1 / 51200)
    return Case(record[5200:105200], [[record[105200:184000]]], 50, 1e3)


def tanks(data: Path) -> Case:
    file = pd.read_csv(data / "cascaded_tanks/dataBenchmark.csv")
    return Case(nc.Record(file.uEst, file.yEst, 4), [[nc.Record(file.uVal, file.yVal, 4)]], 50, 1)


def emps(data: Path) -> Case:
    files = [loadmat(data / f"emps/DATA_EMPS{part}.mat") for part in ("", "_PULSES")]
    train, test = (nc.Record(file["vir"], file["qm"], 1e-3) for file in files)
    return Case(train, [[test]], 20, 1e3)


def mirror(data: Path) -> Case:
    def records(part: str) -> list[nc.Record]:
        u, y = (np.load(data / f"fine_steering_mirror/{side}_100mV_{part}.npy").T for side in "uy")
        return [nc.Record(u[index], y[index], 1 / 6400) for index in np.ndindex(u.shape[:2])]

    return Case(records("train"), [records("test")], 100, 1e6)


CASES: dict[str, Callable[[Path], Case]] = {
    "dryer": lambda data: split(np.loadtxt(data / "daisy_hair_dryer/dryer.dat"), 1, 0.08),
    "cd_arm": lambda data: split(np.loadtxt(data / "daisy_cd_player_arm/CD_player_arm.dat"), 2, 1),
    "steam": lambda data: split(
        np.loadtxt(data / "daisy_steam_generator/steamgen.dat")[:, 1:], 4, 3
    ),
    "furnace": lambda data: split(
        np.loadtxt(data / "gas_furnace/gas-furnace.csv", delimiter=","), 1, 9
    ),
    "tanks": tanks,
    "silverbox": silverbox,
    "wiener_hammerstein": wiener_hammerstein,
    "emps": emps,
    "mirror": mirror,
}
