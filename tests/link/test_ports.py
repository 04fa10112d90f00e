import errno
import os

import pytest

from hil.errors import DeviceError, InputError
from hil.link.consent import find_port
from hil.link.ports import Port, find_again, usb_ports
from hil.link.wire import SerialWire
from support.standin.usb import BRIDGE, CH340, MAC, MODEM, NATIVE, PICO, ROM, STOCK, plug_in


def test_the_only_board_is_found_among_other_devices(monkeypatch):
    plug_in(monkeypatch, ("modem", MODEM, "1"), ("board", NATIVE, STOCK))
    assert find_port(None).device == "board"


def test_no_board_names_the_other_devices(monkeypatch):
    plug_in(monkeypatch, ("modem", MODEM, "1"))
    with pytest.raises(DeviceError, match=r"No board is connected.*modem.*--sim"):
        find_port(None)


def test_several_boards_need_a_choice_by_port_or_serial_number(monkeypatch):
    twins = ("second", BRIDGE, "0001"), ("third", BRIDGE, "0001")
    plug_in(monkeypatch, ("first", NATIVE, STOCK), *twins, ("fourth", NATIVE, "c0ffee0000000000"))
    with pytest.raises(DeviceError, match=f"first.*{MAC}.*fourth.*--port"):
        find_port(None)
    assert find_port(STOCK.upper()).device == "first"
    assert find_port("second").is_bridge
    with pytest.raises(DeviceError, match="Several"):
        find_port("0001")


def test_a_board_is_found_again_under_another_name_and_never_mistaken_for_its_twin(monkeypatch):
    board = Port("old", BRIDGE, "0001", "1-2:1.0")
    plug_in(monkeypatch, ("old", BRIDGE, "0001"))
    assert find_again(board) is None
    plug_in(monkeypatch, ("old", BRIDGE, "0001"), ("new", BRIDGE, "0001"))
    assert find_again(board).device == "new"


def test_a_board_is_followed_from_the_rom_to_micropython(monkeypatch):
    plug_in(monkeypatch, ("same", NATIVE, "f412fa"))
    assert find_again(Port("same", ROM, "F4:12:FA", "1-1:1.0")).usb == NATIVE


@pytest.mark.parametrize(
    ("lost", "newcomer"),
    [
        (Port("old", ROM, "F4:12:FA:0A:0B:0C", "1-1:1.0"), ("new", CH340, None)),
        (Port("old", CH340, None, "1-1"), ("new", ROM, "F4:12:FA:0A:0B:0C")),
        (Port("old", NATIVE, STOCK, "1-1:1.0"), ("new", ROM, "C0:FF:EE:00:00:00")),
        (Port("old", CH340), ("new", CH340, None, None)),
    ],
)
def test_a_gadget_is_not_taken_for_the_board_that_left(monkeypatch, lost, newcomer):
    plug_in(monkeypatch, newcomer)
    assert find_again(lost) is None


def test_the_digits_that_change_at_each_boot_do_not_count(monkeypatch):
    plug_in(monkeypatch, ("COM5", NATIVE, STOCK))
    before = find_port(None)
    plug_in(monkeypatch, ("COM6", NATIVE, MAC.upper() + "0000"))
    assert find_again(before).device == "COM6"
    for wanted in MAC, STOCK, "F4:12:FA:0A:0B:0C":
        assert find_port(wanted).device == "COM6"
    assert find_port(None).serial_number == before.serial_number == MAC


def test_a_serial_number_finds_a_board_that_is_still_booting(monkeypatch):
    plug_in(monkeypatch, ("booting", ROM, "F4:12:FA:0A:0B:0C"))
    assert find_port(MAC).device == "booting"


@pytest.mark.parametrize("shared", ["123456", "_ts3_", "_TWS3_"])
def test_the_serial_number_that_all_boards_share_on_1_23_names_none(monkeypatch, shared):
    plug_in(monkeypatch, ("first", NATIVE, shared), ("second", NATIVE, shared))
    second = find_port("second")
    assert second.serial_number is None
    plug_in(monkeypatch, ("second", NATIVE, shared), ("third", NATIVE, shared))
    assert find_again(second).device == "third"


def test_other_chips_keep_their_whole_serial_number(monkeypatch):
    plug_in(monkeypatch, ("first", PICO, "e6614103e7000001"), ("second", PICO, "e6614103e7000002"))
    assert find_port("e6614103e7000002").device == "second"


@pytest.mark.parametrize(
    ("usb", "serial", "apples", "makers"),
    [
        (CH340, None, "/dev/cu.usbserial-1430", "/dev/cu.wchusbserial1430"),
        ((0x1A86, 0x55D4), "5479", "/dev/cu.usbmodem54791", "/dev/cu.wchusbserial54791"),
        (BRIDGE, "0001", "/dev/cu.usbserial-0001", "/dev/cu.SLAB_USBtoUART"),
    ],
)
def test_a_bridge_that_macos_lists_twice_is_one_port(monkeypatch, usb, serial, apples, makers):
    plug_in(monkeypatch, (apples, usb, serial, "20-3"), (makers, usb, serial, "20-3"))
    assert [port.device for port in usb_ports()] == [makers]
    assert find_port(serial or makers).device == makers
    for name in apples, makers:
        assert find_again(find_port(name)).device == name


def test_two_ports_of_one_device_stay_two(monkeypatch):
    plug_in(monkeypatch, ("repl", NATIVE, STOCK, "20-3"), ("data", NATIVE, STOCK, "20-3"))
    assert len(usb_ports()) == 2


@pytest.mark.skipif(os.name != "posix", reason="pyserial opens ports another way")
def test_a_forbidden_port_names_the_group(monkeypatch, tmp_path):
    def refuse(path, flags):
        raise PermissionError(errno.EACCES, "Permission denied")

    # No file mode keeps out root, who runs the tests in containers.
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match=r"Permission denied.*dialout"):
        patch.setattr(os, "open", refuse)
        SerialWire(Port(str(tmp_path / "ttyACM0")))


@pytest.mark.parametrize("url", ["carrier-pigeon://loft", "socket://127.0.0.1", "rfc2217://127.0.0.1:port"])
def test_a_malformed_url_is_bad_input(url):
    with pytest.raises(InputError, match="socket://HOST:PORT"):
        SerialWire(Port(url))


def test_a_file_is_not_written_to(tmp_path):
    (tmp_path / "model.npz").write_bytes(b"precious")
    with pytest.raises(DeviceError, match="as a serial port"):
        SerialWire(Port(str(tmp_path / "model.npz")))
    assert (tmp_path / "model.npz").read_bytes() == b"precious"
