"""The custodian's side: `answer`. Whatever can fail is tried before the target is opened."""

import contextlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from oneread.errors import InputError, Refused, TaskError
from oneread.platform import disk, fileset
from oneread.platform.temporary import temporary_folder
from oneread.platform.values import Value
from oneread.protocol import custody
from oneread.protocol.exchange import Answer, RequestManifest
from oneread.protocol.openings import require_declaration, require_text
from oneread.registry.api.custodian import RequestStanding
from oneread.runtime.environment import interpreter
from oneread.runtime.isolation.sandbox import Limits, Sandbox
from oneread.steps.custody import archive, confining, preview
from oneread.steps.custody.scoring import Scoring
from oneread.steps.target import evaluator, exchange_files
from oneread.steps.workspace.session import Session, exists

MOST_NUMBERS = 100


@dataclass(frozen=True)
class Terms:
    """What the custodian allows."""

    python: str | None = None
    limits: Limits = field(default_factory=Limits)
    most_numbers: int = MOST_NUMBERS
    most_bytes: int = archive.MOST_BYTES


class Answering(Value):
    preview: str
    opened: bool = False
    """Whether the target left the vault this time."""
    answer: Answer | None = None
    sample: dict[str, dict[str, float]] | None = None
    """By model, the numbers that would have left if the sample were the target."""


def answer(
    session: Session,
    request: Path,
    out: Path | None,
    terms: Terms,
    declaration: str | None,
    sample: Sequence[str],
    confirm: Callable[[], bool],
) -> Answering:
    """With a `sample`, try the request on that. Without one or `out`, only show the request."""
    require_text(declaration)
    if out:
        exchange_files.require_replaceable(out, Answer)
    with temporary_folder() as temporary:
        folder = disk.empty_folder(temporary / "request")
        manifest = archive.unpack_request(request, folder, terms.most_bytes)
        standing = _standing(session, manifest, required=bool(out))
        python = interpreter.find(terms.python, Path.cwd(), "--python") if terms.python else None
        sandbox = Sandbox(terms.limits, python)
        shown = Answering(preview=preview.of(manifest, folder, sandbox, python, standing))
        session.progress.say(shown.preview)
        if standing and standing.answer and out:
            session.progress.say("It has been answered before. This is the same answer.")
            exchange_files.write(standing.answer, out)
            return shown.replace(answer=standing.answer)
        if not (out or sample):
            return shown
        _require_confinement(session, sandbox, standing)
        job = Scoring(
            request=folder,
            models=len(manifest.models),
            inputs=manifest.inputs,
            target_name=manifest.target_name,
            python=python,
        )
        if sample:
            data = _sample(session, sample, standing, temporary / "sample")
            ran = confining.run(sandbox, job.replace(data=data))
            session.progress.say(ran.output.rstrip())
            return shown.replace(sample=_numbers(session, manifest, ran, "Nothing was opened."))
        assert out and standing
        _require_allowed(session, manifest, standing, terms, declaration)
        if not confirm():
            raise Refused("Nothing was run or opened.")
        if error := confining.run(sandbox, job.replace(models=1)).scored[0].error:
            raise TaskError(
                f"Nothing was opened, as the code does not load. {error}\nBuild an environment "
                f"from the request's {archive.REQUIREMENTS}, and name it with `--python`."
            )
        signed = _read(session, manifest, standing, declaration, sandbox, job)
        exchange_files.write(signed, out)
        return shown.replace(opened=True, answer=signed)


def _standing(
    session: Session, manifest: RequestManifest, required: bool
) -> RequestStanding | None:
    """None where someone who is not its custodian tries the request, as its author may."""
    if exists(session.place):
        with contextlib.suppress(*([] if required else [Refused])):
            return session.registry.custodian.standing(manifest.card, manifest.summary)
    elif required:
        raise InputError(
            f"There is no workspace at {session.place}.\n"
            "Name the one that has the sealed target with `--workspace`."
        )
    return None


def _require_confinement(
    session: Session, sandbox: Sandbox, standing: RequestStanding | None
) -> None:
    if why := sandbox.why_not():
        raise Refused(
            f"Nothing was run or opened, as the kernel cannot confine the code here: {why}.\n"
            "Answer on Linux 5.14 or later, with util-linux and unprivileged user namespaces."
        )
    private = [session.place] if isinstance(session.place, Path) else []
    if standing:
        private.append(Path(session.registry.targets.history(standing.seal).seal.root))
    for path in private:
        if path.exists() and (folder := sandbox.folder_showing(path)):
            raise Refused(
                f"Nothing was run or opened: the code needs {folder} to run, and would see {path} "
                "in it.\nKeep the workspace and the target outside the interpreter's folder."
            )


def _require_allowed(
    session: Session,
    manifest: RequestManifest,
    standing: RequestStanding,
    terms: Terms,
    declaration: str | None,
) -> None:
    if (numbers := manifest.summary.numbers) > terms.most_numbers:
        raise Refused(
            f"Nothing was opened: the request asks for {numbers:,} numbers, and the limit is "
            f"{terms.most_numbers:,}.\nAsk its author for one with fewer, or raise `--max-numbers`."
        )
    if standing.needs_declaration:
        require_declaration(session.registry.targets.history(standing.seal).openings, declaration)


def _sample(
    session: Session, patterns: Sequence[str], standing: RequestStanding | None, folder: Path
) -> Path:
    sample = fileset.find(patterns, Path.cwd(), "sample")
    if standing:
        sealed = session.registry.targets.history(standing.seal).seal.target
        target = session.registry.declarations.inventory(sealed.inventory)
        if not target.marks.isdisjoint(sample.inventory().marks):
            raise Refused(
                "The sample has a file of the target, so this would be a read that nobody counts."
                "\nUse other files of the same form."
            )
    else:
        session.progress.say(
            f"Warning: {session.place} does not have this request's target, so nothing checks that "
            "the sample is other data. If you are its custodian, name your workspace with "
            "`--workspace`: a run on the target's own files is a read that nobody counts."
        )
    return confining.gather(sample, folder)


def _read(
    session: Session,
    manifest: RequestManifest,
    standing: RequestStanding,
    declaration: str | None,
    sandbox: Sandbox,
    job: Scoring,
) -> Answer:
    registry, card, question = session.registry, manifest.card, manifest.summary
    sealed = registry.targets.history(standing.seal).seal.target
    inventory, folder = registry.declarations.inventory(sealed.inventory), job.request.parent
    evaluator.require_space(folder, inventory)
    log = session.local / "answers" / f"{question.request[:12]}.log"
    disk.write_atomically(log, "")
    log.chmod(0o600)
    stream = partial(registry.custodian.open, card, question, declaration, secrets.token_hex(16))
    target = evaluator.decrypt(stream, inventory, folder / "target")
    session.progress.say(f"Opening {standing.opening} is on the record. Reading the target.")
    ran = confining.run(sandbox, job.replace(data=target.root))
    errors = [one.error for one in ran.scored if one.error]
    log.write_text("\n".join([ran.output, *errors]), "utf-8")
    session.progress.say(f"What the code printed stays here, in {log}. It may quote the target.")
    remedy = (
        "The opening counts, and the same command resumes it, also with another `--python` or "
        "other limits. This message may quote the target: do not pass it on to the author."
    )
    numbers = _numbers(session, manifest, ran, remedy)
    with registry.patience():
        return registry.custodian.sign(card, question, numbers)


def _numbers(
    session: Session, manifest: RequestManifest, ran: confining.Run, remedy: str
) -> dict[str, dict[str, float]]:
    """The study's result needs every locked model. A baseline that fails costs only itself."""
    if ran.exceeded:
        raise TaskError(f"The code was ended at its limit of {ran.exceeded}.\n{remedy}")
    question, scored = manifest.summary, dict(zip(manifest.models, ran.scored, strict=True))
    numbers = {key: custody.permitted(question, one.metrics) for key, one in scored.items()}
    failed, needed = [key for key in numbers if not numbers[key]], custody.locked_models(manifest)
    for key in failed:
        if key in needed or len(failed) == len(numbers):
            cause = scored[key].error or "It gave no finite number under a declared name."
            raise TaskError(f"The code gave no result for {key}. {cause}\n{remedy}")
        session.progress.say(f"Warning: the code gave no number for {key}, a comparison's model.")
    return numbers
