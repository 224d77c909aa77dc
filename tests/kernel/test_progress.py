import itertools
import os
from types import SimpleNamespace

import nbformat
import pytest

from feedlab import check, progress
from feedlab.cli import main
from feedlab.exercises import all_exercises
from feedlab.kernel import run_times
from feedlab.kernel.progress import Place, carry_over
from feedlab.widgets.saving import FOLDER

PASSED = repr(check("00-speedup", lambda a, b, gain: (a + b) / (a / gain + b)))
WRONG = repr(check("00-speedup", lambda a, b, gain: gain))
CLOCK = itertools.count(2_000_000_000)


@pytest.fixture
def workbook(tmp_path, capsys):
    main(["init", str(tmp_path / "workbook")])
    capsys.readouterr()
    return tmp_path / "workbook"


def work(folder, verdicts, save_as=None):
    """Run these checks in order, and save. Returns the last one's cell."""
    (file,) = folder.glob(f"{next(iter(verdicts))[:2]}_*")
    notebook = nbformat.read(file, 4)
    for count, (exercise, verdict) in enumerate(verdicts.items(), 1):
        (cell,) = [cell for cell in notebook.cells if f'check("{exercise}"' in cell.source]
        cell.execution_count = count
        cell.outputs = [nbformat.v4.new_output("execute_result", {"text/plain": verdict})]
    file = folder / (save_as or file.name)
    nbformat.write(notebook, file)
    os.utime(file, (next(CLOCK),) * 2)
    return cell


def test_a_new_workbook_lists_every_exercise_and_begins_at_the_first(workbook):
    done = progress(workbook)
    assert sorted(e for lesson in done.lessons for e in lesson.to_do) == sorted(all_exercises())
    assert done.stopped_at is None
    assert done.summary[1:] == ['Next: "Exercise 1: collate by hand", in 00_start_here.ipynb.']


def test_only_passes_count_and_the_next_step_is_where_the_reader_was(workbook):
    work(workbook, {"00-collate": PASSED})
    cell = work(workbook, {"01-balanced": WRONG, "01-features": PASSED})
    done = progress(workbook)
    assert [set(lesson.passed) for lesson in done.lessons[:2]] == [{"00-collate"}, {"01-features"}]
    assert done.stopped_at == Place("01_datasets.ipynb", "01_datasets.ipynb", cell.id)
    assert done.next_lesson.to_do[0] == "01-count"
    assert done._repr_html_().count("✓") == 2


def test_a_finished_lesson_leads_on_and_the_last_leads_back_to_what_is_left(workbook):
    def finish(lesson):
        work(workbook, {e: PASSED for e in all_exercises() if e.startswith(lesson)})
        return progress(workbook).next_lesson.file[:2]

    assert (finish("04"), finish(all_exercises()[-1][:2])) == ("05", "00")


def test_renamed_copies_count_and_other_files_do_no_harm(workbook):
    main(["init", str(workbook), "--solutions"])
    work(workbook / "solutions", {"00-collate": PASSED})
    work(workbook, {"01-count": PASSED}, save_as="mine.ipynb")
    own = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(execution_count=1)])
    nbformat.write(own, workbook / "notes.ipynb")
    os.utime(workbook / "notes.ipynb", (next(CLOCK),) * 2)
    for name, content in [("cut", b'{"cells": ['), ("list", b"[]"), ("&amp;", b"\xff")]:
        (workbook / f"{name}.ipynb").write_bytes(content)
    before = {file: file.read_bytes() for file in workbook.rglob("*.ipynb")}
    done = progress(workbook)
    assert done.summary[0].startswith("1 of ")
    assert (done.stopped_at.file, done.stopped_at.lesson) == ("mine.ipynb", "01_datasets.ipynb")
    assert len(done.remarks) == 3
    assert "&amp;amp;.ipynb cannot be read" in done._repr_html_()
    assert before == {file: file.read_bytes() for file in workbook.rglob("*.ipynb")}


def test_the_command_works_beside_the_workbook_and_inside_it(workbook, monkeypatch, capsys):
    work(workbook, {"00-collate": PASSED})
    for folder in (workbook.parent, workbook):
        monkeypatch.chdir(folder)
        assert main(["progress"]) == 0
        assert "1 of 3\n" in capsys.readouterr().out


def test_a_wrong_folder_is_named(tmp_path, capsys):
    assert f"No lesson is saved in {tmp_path}" in repr(progress(tmp_path))
    with pytest.raises(SystemExit, match="1"):
        main(["progress", str(tmp_path / "absent")])
    assert f"There is no folder {tmp_path / 'absent'}" in capsys.readouterr().err


def test_a_saved_notebook_is_not_called_out_of_date(workbook, capsys):
    (file,) = workbook.glob("00_*")
    notebook = nbformat.read(file, 4)
    carry_over(file, notebook)
    nbformat.write(notebook, file)
    main(["init", str(workbook)])
    assert "newer version" not in capsys.readouterr().out


def test_a_pass_and_the_place_survive_a_new_kernel_but_not_a_wrong_answer(workbook):
    work(workbook, {"00-collate": WRONG, "00-speedup": PASSED})
    (file,) = workbook.glob("00_*")

    def save(exercise, count, output):
        notebook = nbformat.read(file, 4)
        notebook.metadata.pop("feedlab", None)  # JupyterLab never sees what the server adds
        (cell,) = [cell for cell in notebook.cells if f'check("{exercise}"' in cell.source]
        cell.execution_count, cell.outputs = count, [output]
        carry_over(file, notebook)
        nbformat.write(notebook, file)
        done = progress(workbook)
        return done.lessons[0].passed, done.stopped_at.cell == cell.id

    forgot = nbformat.v4.new_output("error", ename="NameError", evalue="check", traceback=[])
    wrong = nbformat.v4.new_output("display_data", {"text/plain": WRONG})
    assert save("00-speedup", 40, forgot) == ({"00-speedup"}, True)
    assert save("00-collate", 2, forgot) == ({"00-speedup"}, True)
    assert save("00-speedup", 3, wrong) == (set(), True)
    assert save("00-speedup", 4, forgot) == (set(), True)


def test_the_place_is_right_after_a_restart_between_two_saves(workbook, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER, str(tmp_path))
    (file,) = workbook.glob("00_*")
    notebook = nbformat.read(file, 4)
    first, second, *_, far = [cell for cell in notebook.cells if cell.cell_type == "code"]

    def run(cell, count, name=file.name):
        monkeypatch.setenv("JPY_SESSION_NAME", str(workbook / name))
        run_times._note(SimpleNamespace(cell_id=cell.id))
        cell.execution_count = count

    def save():
        carry_over(file, notebook)
        nbformat.write(notebook, file)
        return progress(workbook).stopped_at.cell

    run(far, 30), run(first, 1), run(second, 2)
    assert save() == second.id
    run(first, 1)  # its number is the same as before
    assert save() == first.id
    run(far, 30, "another.ipynb")
    assert save() == first.id


def test_the_table_shows_no_backticks(workbook):
    done = progress(workbook)
    assert any("`" in lesson.title for lesson in done.lessons)
    assert "`" not in done._repr_html_()
