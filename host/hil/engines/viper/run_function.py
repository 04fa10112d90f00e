"""The viper `_run`: calls each stage's functions, keeps a stream's rows, and picks the answer."""

from hil.engines.directory import RECORD_BYTES, Directory, Record
from hil.engines.viper.source import WORD_OFFSET, Source, address_at


def run_function(directory: Directory, stages: list[list[str]], outputs: int) -> str:
    """`stages` has the names of each one's functions."""
    code = Source("ptr32")
    code.add("p = ptr32(directory)", "edge = 0")
    with code.block("while stage < last:"):
        for stage, names in enumerate(stages):
            with code.block(f"{'el' * bool(stage)}if stage == {stage}:"):
                code.add(*(f"{name}(directory, edge)" for name in names), "pass")
        with code.block("else:"):
            _answer(code, directory, outputs)
        code.add(f"record = ptr32(int(uint(p)) + stage * {RECORD_BYTES} + {directory.record(0)})")
        with code.block(f"if record[{Record.FRESH}] and not edge:"):
            code.add(
                f"kept = {address_at(directory.arena)} + record[{Record.KEPT_AT}]",
                f"history = int(uint(p)) + record[{Record.HISTORY}]",
                f"_copy(kept, history, record[{Record.KEPT_BYTES}])",
                f"_copy(history, kept + record[{Record.MOVED}], record[{Record.KEPT_BYTES}])",
                f"edge = record[{Record.EDGE}]",
            )
            with code.block("if edge:"):
                code.add("continue")
        code.add("edge = 0", "stage += 1")
    head = "def _run(directory: object, stage: int, last: int) -> int:"
    return "\n".join(["@micropython.viper", head, *code.lines, "    return 0"])


def _answer(code: Source, directory: Directory, outputs: int) -> None:
    """Scores stay within `WORD_OFFSET` of 0, so adding it orders them alike in 32 bits and in 64."""
    code.add(f"score = ptr32({address_at(directory.scores)})", "best = 0")
    # A single score competes with a 0 before it.
    code.add(f"highest = {WORD_OFFSET * (outputs == 1)}")
    with code.block(f"for index in range({outputs}):"):
        code.add(f"value = (score[index] + {WORD_OFFSET}) & {2 * WORD_OFFSET - 1}")
        with code.block("if value > highest:"):
            code.add(f"best = index + {int(outputs == 1)}", "highest = value")
    code.add("return best")
