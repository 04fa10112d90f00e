"""A file for each sensor, as phone apps write them, is one recording."""

import numpy as np
import pytest

from hil.data.load import load_dataset, load_windows
from hil.errors import InputError
from support.recordings import flags, model_of, write

TAKES = [(label, take) for label in ("sit", "walk") for take in range(3)]


def sensor(header, stamp, rate, delay, scale, take, seconds=10):
    """Every sensor has the same slow wave, times `scale`, so that a wrong join shows."""
    times = delay + np.arange(seconds * rate) / rate
    values = scale * np.sin(times * (1 + take / 7))
    return header + "\n" + "".join(f"{stamp(t)},{v:.6f}\n" for t, v in zip(times, values, strict=True))


def logger(time):
    return f"{1_700_000_000 * 10**9 + round(time * 1e9)},{time:.6f}"


def assert_joined(dataset, names):
    assert (dataset.labels, dataset.channel_names, dataset.reading.rate) == (("sit", "walk"), names, 100)
    np.testing.assert_allclose(2 * dataset.train.x[..., 0], dataset.train.x[..., 1], atol=0.01)


@pytest.mark.parametrize("folder", ["{}/take{}", "{}-2024-01-05_10-0{}-00"])
def test_sensor_logger(tmp_path, folder):
    for seed, take in enumerate(TAKES):
        files = {
            "Accelerometer.csv": sensor("time,seconds_elapsed,x", logger, 100, 0, 1, seed),
            "Gyroscope.csv": sensor("time,seconds_elapsed,x", logger, 40, 0.213, 2, seed),
            "Annotation.csv": "",
            "Metadata.csv": "version,device name,recording time,platform\n3,phone,2024-01-05_10-00-00,ios\n",
        }
        write(tmp_path / folder.format(*take), files)
    dataset = load_dataset(tmp_path)
    assert_joined(dataset, ("Accelerometer.x", "Gyroscope.x"))
    np.testing.assert_array_equal(load_windows(tmp_path, model_of(dataset)).x, dataset.test.x)
    assert load_dataset(tmp_path, options=flags("--channels Gyroscope.x")).reading.rate == 40


def test_phyphox(tmp_path):
    for seed, (label, take) in enumerate(TAKES):
        files = {
            "Accelerometer.csv": sensor('"Time (s)","X (m/s^2)"', "{:.6E}".format, 100, 0, 1, seed),
            "Gyroscope.csv": sensor('"Time (s)","X (rad/s)"', "{:.6E}".format, 100, 0.004, 2, seed),
            "meta/device.csv": '"property","value"\n"version","1.1"\n"model","phone"\n',
            "meta/time.csv": '"event","experiment time","system time"\n"START",0,1.7E9\n"PAUSE",10,1.7E9\n',
        }
        write(tmp_path / f"{label} {take}", files)
    assert_joined(load_dataset(tmp_path), ("Accelerometer.X (m/s^2)", "Gyroscope.X (rad/s)"))


@pytest.mark.parametrize(
    ("form", "names", "flag"),
    [("{}_{}_{}.csv", ("acc", "gyro"), ""), ("{}/{}/{}.csv", ("hip", "knee"), "--channels hip.x,knee.x")],
)
def test_sensors_that_are_named_in_other_ways(tmp_path, form, names, flag):
    for seed, take in enumerate(TAKES):
        for scale, name in enumerate(names, 1):
            write(tmp_path, {form.format(*take, name): sensor("time,x", str, 100, scale / 30, scale, seed)})
    assert_joined(load_dataset(tmp_path, options=flags(flag)), tuple(f"{name}.x" for name in names))


@pytest.mark.parametrize(
    ("gyroscope", "cause"),
    [("x\n" + "0.5\n0.7\n0.1\n" * 300, "no clock"), (sensor("time,x", str, 100, 8, 2, 0), "less than half")],
    ids=["no clock", "another time"],
)
def test_sensors_that_can_t_be_joined_are_refused(tmp_path, gyroscope, cause):
    write(tmp_path, {"Accelerometer.csv": sensor("time,x", str, 100, 0, 1, 0), "Gyroscope.csv": gyroscope})
    with pytest.raises(InputError, match=rf"Gyroscope\.csv.*{cause}"):
        load_windows(tmp_path)
