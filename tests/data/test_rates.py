"""The sample rate comes from clocks, headers and flags, and all recordings are brought to one."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy.io import savemat, wavfile

from hil.data.load import load_dataset, load_windows
from hil.errors import InputError
from support.recordings import flags, model_of, signal, told, write

START = datetime(2024, 5, 6, 12, 59, 50)


def log(header, stamp, values, rate):
    rows = (f"{stamp(index / rate)},{value:.4f}" for index, value in enumerate(values))
    return "\n".join([header, *rows]) + "\n"


def tone(frequency, rate, seconds=8, level=0):
    return level + np.sin(2 * np.pi * frequency * np.arange(seconds * rate) / rate + rate)


def spelled(form):
    return lambda seconds: f"{START + timedelta(seconds=seconds):{form}}"


@pytest.mark.parametrize(
    ("name", "stamp"),
    [
        ("time", lambda s: f"{s:.3f}"),
        ("Time (s)", lambda s: f"{s:.2E}" if s < 1 else s),
        ("millis", lambda s: round(s * 1e3)),
        ("millis", lambda s: round(s * 1e3 + 60_000) % 2**16),
        ("timestamp_us", lambda s: round(s * 1e6)),
        ("timestamp", lambda s: round((1.7e9 + s) * 1e3)),
        ("time", lambda s: 1_700_000_000 * 10**9 + round(s * 1e9)),
        ("timestamp", lambda s: int(1.7e9 + s + 0.4)),
        ("when", spelled("%Y-%m-%dT%H:%M:%S.%fZ")),
        ("when", spelled("%m/%d/%Y %I:%M:%S.%f %p")),
        ("when", spelled("%d %b %Y %H:%M:%S.%f")),
        ("when", spelled("%H:%M:%S")),
        ("when", lambda s: spelled("%Y-%m-%d %H:%M:%S:%f")(s)[:-3]),
    ],
)
def test_a_clock_gives_the_rate(tmp_path, name, stamp):
    write(
        tmp_path,
        {f"{n}.csv": log(f"{name},x", stamp, signal(1500, 1, len(n))[:, 0], 50) for n in ("a", "bb")},
    )
    dataset = load_dataset(tmp_path)
    assert (dataset.reading.rate, dataset.channel_names) == (50, ("x",))
    assert ": 2 recordings" in told(dataset) and "Resampled" not in told(dataset)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, x: wavfile.write(f"{path}.wav", 2000, x),
        lambda path, x: savemat(f"{path}.mat", {"signal": x, "Fs": 2000}),
        lambda path, x: np.savez(path, x=x, sample_rate=2000.0),
        lambda path, x: np.savetxt(f"{path}.csv", x, header="Sampling rate: 2 kHz\nx"),
        lambda path, x: np.savetxt(f"{path}.csv", x, header="Sample rate (Hz),2000\nx", comments=""),
    ],
)
def test_a_header_gives_the_rate(tmp_path, save):
    for name in ("a", "bb"):
        save(tmp_path / name, signal(1500, 1, len(name))[:, 0])
    assert load_dataset(tmp_path).reading.rate == 2000


def test_a_spreadsheet_s_days_are_not_taken_for_seconds(tmp_path):
    files = {
        f"{n}.csv": log("time,x", lambda s: 45_400 + s / 86_400, tone(len(n), 50), 50) for n in ("a", "bb")
    }
    dataset = load_dataset(write(tmp_path, files))
    assert (dataset.reading.rate, dataset.channel_names) == (None, ("x",))


def test_a_file_s_rate_is_remembered_for_that_file_and_not_for_its_namesake(tmp_path):
    for seed, name in enumerate("ab"):
        np.save(tmp_path / name, signal(4000, 1, seed))
    first = load_dataset(tmp_path, options=flags("--rate 100 --rate a.npy=400"))
    model = model_of(first)
    assert load_dataset(tmp_path, earlier=model).reading == first.reading
    np.save(tmp_path / "a", new := signal(4000, 1, seed=7))
    for load in (lambda: load_windows(tmp_path, model), lambda: load_dataset(tmp_path, earlier=model)):
        with pytest.raises(InputError, match=r"(?s)--rate a.npy=100 .*--rate a.npy=400 "):
            load()
    windows = load_windows(tmp_path / "a.npy", model, flags("--rate a.npy=100"))
    np.testing.assert_array_equal(windows.x[0], new[: model.length])


def test_a_faster_recording_is_filtered_and_not_just_thinned(tmp_path):
    # Thinning would fold 130 Hz into 30 Hz.
    fast = tone(7, 400, level=1000) + tone(130, 400)
    files = {"fast.csv": log("time,x", str, fast, 400), "slow.csv": log("time,x", str, tone(7, 100), 100)}
    dataset = load_dataset(write(tmp_path, files), options=flags("--window 100 --hop 100"))
    assert dataset.reading.rate == 100 and "1 recording from 400 Hz" in told(dataset)
    window = dataset.train.x[dataset.train.y == 0][1, :, 0]
    np.testing.assert_allclose(window, tone(7, 400, level=1000)[400:800:4], atol=0.01)


def test_the_flag_gives_rates_and_the_model_keeps_them(tmp_path):
    for name, rate in (("a", 300), ("b", 100)):
        np.save(tmp_path / f"{name}.npy", tone(5, rate, 20) + signal(20 * rate, 1)[:, 0] / 1000)
    assert load_dataset(tmp_path).reading.rate is None
    with pytest.raises(InputError, match=r"b\.npy doesn't state its sample rate"):
        load_dataset(tmp_path, options=flags("--rate a.npy=300"))
    with pytest.raises(InputError, match=r"--rate names c\.npy"):
        load_dataset(tmp_path, options=flags("--rate 100 --rate c.npy=300"))
    dataset = load_dataset(tmp_path, options=flags("--rate 100Hz --rate a.*=0.3kHz --window 100"))
    np.save(tmp_path / "new.npy", tone(5, 250))
    model = model_of(dataset)
    for windows in (
        dataset.train,
        load_windows(tmp_path / "a.npy", model),
        load_windows(tmp_path / "new.npy", model, flags("--rate 250")),
    ):
        assert set(np.abs(np.fft.rfft(windows.x[:, :, 0])).argmax(axis=1)) == {5}


def test_clocks_without_a_unit_give_no_rate_and_must_agree(tmp_path):
    def save(name, rate):
        write(
            tmp_path, {name: log("timestamp,x", lambda s: round(s * 1e3), signal(900, 1, rate)[:, 0], rate)}
        )

    save("a.csv", 100), save("b.csv", 101)
    assert load_dataset(tmp_path).reading.rate is None
    save("b.csv", 200)
    with pytest.raises(InputError, match="sample rates differ") as refusal:
        load_dataset(tmp_path)
    assert "from 200 Hz" in told(
        load_dataset(tmp_path, options=flags(str(refusal.value).rpartition(": ")[2]))
    )


def test_a_copy_is_found_before_it_is_resampled(tmp_path):
    values = signal(4000, 1)[:, 0]
    files = {"train/a.csv": (values, 400), "train/b.csv": (-values, 100), "test/a.csv": (values[1001:], 400)}
    write(tmp_path, {name: log("time,x", str, *each) for name, each in files.items()})
    with pytest.raises(InputError, match="share samples"):
        load_dataset(tmp_path)
