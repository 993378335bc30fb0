import errno
import os
import shutil
import signal
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import dask.array
import pytest
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image
from samples import climate

import co2_opinf
from co2_opinf import OutputError
from co2_opinf.checks import check_memory
from co2_opinf.field.output import write_dataset
from co2_opinf.writing import atomic_file, save_figure, write_report

PAGE = "<!DOCTYPE html><html></html>"
NUMBERS = xr.Dataset({"v": ("x", [1.0, 2.0])})
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and flock")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_our_own_file_a_copy_of_it_and_an_empty_file_are_replaced():
    write_dataset(NUMBERS, "own.nc", ())
    shutil.copy("own.nc", "copy.nc")
    Path("empty.nc").touch()
    for name in contents():
        write_dataset(NUMBERS + 1, name, ())
        xr.testing.assert_equal(xr.load_dataset(name), NUMBERS + 1)


def test_what_a_user_derived_from_our_file_is_theirs():
    write_dataset(NUMBERS, "own.nc", ())
    xr.load_dataset("own.nc").assign(w=5).to_netcdf("theirs.nc")
    with pytest.raises(OutputError, match=r"theirs\.nc exists"):
        write_dataset(NUMBERS, "theirs.nc", ())


def test_a_file_that_appears_while_we_write_is_kept():
    with pytest.raises(OutputError, match="exists"), atomic_file("a.txt") as draft:
        draft.write_text("ours")
        Path("a.txt").write_text("theirs")
    assert contents() == {"a.txt": b"theirs"}


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.PDF"])
def test_a_figure_replaces_our_own_but_not_the_users(name):
    save_figure(Figure(), name)
    save_figure(Figure((1, 1)), name, dpi=50)
    if name == "a.png":
        with Image.open(name) as image:
            assert image.size == (50, 50)
            image.verify()
    if name == "a.svg":
        assert ElementTree.parse(name).getroot().get("width") == "72pt"
    Figure().savefig(name)
    before = contents()
    with pytest.raises(OutputError, match="exists"):
        save_figure(Figure(), name)
    assert contents() == before


@pytest.fixture(scope="module")
def result():
    return co2_opinf.run_experiment(climate(48), methods=["paper"])


def test_a_new_result_leaves_nothing_of_an_earlier_one_but_spares_other_files(result):
    result.save(".")
    model = result.models["paper"]
    model.write_forecast(model.forecast(1), "forecast.nc")
    shutil.copy("modes_paper.png", "modes_kept.png")
    Figure().savefig("latent_paper.png")
    co2_opinf.run_experiment(climate(48), methods=["trend"]).save(".")
    new = {"report.html", "scores.csv", "skill.nc", "area_mean.png", "skill.png", "maps.png"}
    assert set(contents()) == new | {"forecast.nc", "modes_kept.png", "latent_paper.png"}


@pytest.mark.parametrize("name", ["report.html", "scores.csv", "maps.png", "paper.nc"])
def test_one_foreign_file_stops_the_whole_result(result, name):
    Path(name).write_text("mine")
    with pytest.raises(OutputError, match=name):
        result.save(".")
    assert contents() == {name: b"mine"}


def test_a_table_is_ours_until_the_user_edits_it():
    for _ in range(2):
        write_report(".", PAGE, {"t-->.csv": b"a,b\n"})
    Path("t-->.csv").write_bytes(b"a,b\n1,2\n")
    with pytest.raises(OutputError, match="exists"):
        write_report(".", PAGE, {"t-->.csv": b"a,b\n"})


def test_a_failure_half_way_leaves_the_earlier_result_whole():
    write_report(".", PAGE, {"a.csv": b"1", "b.csv": b"1"})
    before = contents()
    with pytest.raises(OutputError, match="cannot be written"):
        write_report(".", PAGE, {"a.csv": b"2", "c.csv": lambda path: (path / "x").touch()})
    assert contents() == before


def test_an_earlier_output_that_is_now_an_input_is_not_removed():
    write_report(".", PAGE, {"a.csv": b"1"})
    write_report(".", PAGE, {}, inputs=["a.csv"])
    assert Path("a.csv").exists()


def test_the_unmarked_result_of_the_first_release_is_ours():
    Figure().savefig("modes_paper.png")
    png = b64encode(Path("modes_paper.png").read_bytes()).decode()
    Path("report.html").write_text(
        f'<!DOCTYPE html><img alt="modes_paper" src="data:image/png;base64,{png}">'
        "<footer>Made with co2_opinf 0.1.0, opinf 0.6.0.</footer>"
    )
    Path("scores.csv").write_text("method,rmse,bias,nrmse,variable,units\n", newline="\n")
    shutil.copy(Path(__file__).parent / "data/v1/paper.nc", "paper.nc")
    write_report(".", PAGE, {"scores.csv": b"new"})
    assert set(contents()) == {"report.html", "scores.csv"}


def test_what_cannot_fit_is_refused_before_it_is_computed():
    petabytes = xr.Dataset({"v": ("x", dask.array.zeros(10**15, chunks=-1))})
    with pytest.raises(OutputError, match=r"takes 8,000,000\.0 GB"):
        write_dataset(petabytes, "new/a.nc", ())
    assert not contents()
    check_memory("The ensemble", 3 * 10**8)
    with pytest.raises(co2_opinf.SettingError, match=r"The ensemble takes 8,000,000\.0 GB"):
        check_memory("The ensemble", petabytes.nbytes)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_stops_a_write_after_its_block_and_leaves_nothing(number):
    script = f"""
import signal, dask.array, xarray
from co2_opinf.field.output import write_dataset
def block(values):
    signal.raise_signal({int(number)})
    print("block", flush=True)
    return values
signal.signal(signal.SIGINT, signal.default_int_handler)
values = dask.array.zeros(9, chunks=1)
values = values.map_blocks(block, meta=values)
write_dataset(xarray.Dataset(dict(v=("x", values))), "a.nc", ())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stdout, contents()) == (-number, b"block\n", {})


@contextmanager
def writer():
    script = (
        "from co2_opinf.writing import atomic_file\n"
        "with atomic_file('a.txt') as draft: draft.touch(); print(draft, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        try:
            yield Path(process.stdout.readline().strip())
        finally:
            process.kill()


def test_a_draft_is_removed_once_its_writer_is_dead():
    with writer() as draft:
        write_dataset(NUMBERS, "b.nc", ())
        assert draft.exists()
    write_dataset(NUMBERS, "b.nc", ())
    assert set(contents()) == {"b.nc"}


@posix
def test_without_locks_only_an_old_draft_is_taken_for_dead(monkeypatch):
    def no_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    with writer() as draft:
        write_dataset(NUMBERS, "b.nc", ())
        assert draft.exists()
    os.utime(draft, (0, 0))
    write_dataset(NUMBERS, "b.nc", ())
    assert set(contents()) == {"b.nc"}
