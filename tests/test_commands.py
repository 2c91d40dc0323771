"""What holds before any work starts."""

import ast
import platform

import pytest

from tests.support import ROOT, python

WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = None; from train.cli import main; sys.exit(main())"
)


@pytest.mark.parametrize(
    "command", ["run", "predict", "teach", "evaluate", "export", "versions", "tables", "study"]
)
def test_help_answers_without_tensorflow(command):
    done = python("-c", WITHOUT_TENSORFLOW, command, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert f"\n    keras-attr {command} " in done.stdout


def test_the_programs_own_help_says_what_each_command_does():
    done = python("-c", WITHOUT_TENSORFLOW, "--help")
    assert "audit find wrong labels" in " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --task gzsl --dataset cubs", "Did you mean 'cub'"),
        ("run --task gzsl --dataset cub --set part=3", "Did you mean 'parts'"),
        ("run --task gzsl --dataset cub --data-dir nowhere", "nowhere does not exist"),
        ("run --task gzsl --dataset cub --splits none.csv", "none.csv does not exist"),
        ("run --task gzsl --dataset cub --source mnist", "--source works only with"),
        ("run --task da --dataset mnist", "exactly one --source"),
        ("run --task da --dataset mnist --source mnist", "not the --dataset"),
        ("run --task transfer --dataset sun --method attention-dd", "attention-dd needs --source"),
        ("run --task fsl --dataset cub --strategy multi-worker", "needs TF_CONFIG"),
        ("predict . nothing.jpg", "nothing.jpg does not exist"),
        ("teach . --remove cat", "holds no exported model"),
        ("evaluate . .", "holds no exported model"),
        ("export .", "neither a run's folder nor an exported model"),
        ("study --domains sun", "at least two domains"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2_without_tensorflow(arguments, message):
    done = python("-c", WITHOUT_TENSORFLOW, *arguments.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def imports(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


def test_the_model_library_knows_no_data_set_and_neither_library_knows_train():
    assert not {"input_pipelines", "train"} & set(imports("keras_attr"))
    assert "train" not in set(imports("input_pipelines"))


@pytest.mark.parametrize("package", ["keras_attr", "input_pipelines", "train"])
def test_nothing_imports_pickle_or_what_only_posix_has(package):
    assert not {"pickle", "joblib", "fcntl", "resource", "pwd", "termios"} & set(imports(package))


def test_names_are_printed_as_utf_8_whatever_the_locale():
    program = "from train.commands import console; console.run_command(lambda: print(chr(0x732B)))"
    done = python("-c", program, env={"PYTHONIOENCODING": "ascii"}, encoding="utf-8")
    assert done.stdout == "猫\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other CPUs keep TensorFlow's choice")
@pytest.mark.slow
def test_onednn_is_on_even_for_an_older_cpu(monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    program = (
        "from train.commands import console; console.quieten_tensorflow(); import tensorflow; "
        "from tensorflow.python.framework import test_util; print(test_util.IsMklEnabled())"
    )
    done = python("-c", program)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_crash_while_tensorflow_loads_is_shown_and_its_notices_are_not(tmp_path):
    (tmp_path / "tensorflow.py").write_text(
        "import os\n"
        "os.write(2, b'I0000 00:00:1 port.cc] oneDNN is on\\nW0000 00:00:1 gpu.cc] no cuDNN\\n')\n"
        "os.write(2, b'F0000 00:00:1 guard.cc] needs AVX\\n')\n"
        "os._exit(134)\n"
    )
    done = python(
        "-c", "from train.commands import console; console.quieten_tensorflow(); import tensorflow"
    )
    assert done.stderr == "W0000 00:00:1 gpu.cc] no cuDNN\nF0000 00:00:1 guard.cc] needs AVX\n"
