"""Who may run, amend and lock a study on a server."""

from oneread.errors import Refused
from oneread.protocol import events
from oneread.protocol.entry import Actor
from oneread.protocol.state import State

EDITS = (
    events.Declared,
    events.Accepted,
    events.Proposed,
    events.Crashed,
    events.Tuned,
    events.Gated,
    events.Ranked,
    events.RefitPlanned,
    events.Registered,
    events.Locked,
    events.Compared,
    events.Concluded,
    events.Pruned,
    events.EditorsNamed,
)
"""What only an editor records. Openings are for the target's sealer to allow."""


def require_editor(state: State, actor: Actor) -> None:
    if actor.remote and state.editors and actor.user not in state.editors:
        raise Refused(
            f"{actor.user} may not run, amend or lock `{state.study}`: its editors are "
            f"{', '.join(state.editors)}.\nAsk one of them to add you to `editors:` and run "
            "`oneread amend --reason TEXT`, or give your study another `name:`."
        )


def require_right_to_name(state: State, editors: list[str], actor: Actor) -> None:
    """Any writer may edit a study that has no list, but none may take it from its author."""
    if not state.editors and state.entries and (author := state.entries[0].user) != actor.user:
        raise Refused(
            f"Only {author}, who declared `{state.study}`, can give it a list of editors.\n"
            "Take `editors:` out of the study file, or ask them to run `oneread amend`."
        )
    if editors and actor.user not in editors:
        raise Refused(
            f"`editors:` lists {', '.join(editors)}, and you are {actor.user}.\n"
            "Add yourself, or have one of them run the command."
        )
