"""What in a study's folder would make its next command be refused."""

from oneread.errors import OnereadError
from oneread.reporting.views.next_step import Folder
from oneread.steps import admission, declaring, drafting, outside_code, serving, snapshots
from oneread.steps.workspace.session import Session


class StudyFolder(Folder):
    """A folder that cannot be read shows no obstacle here. The next command says why."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def edits(self) -> list[str]:
        try:
            draft = drafting.draft(self._session)
            changed = declaring.edits(self._session, draft)
            return [] if serving.is_only_edit(self._session, draft.setup.code, changed) else changed
        except (OnereadError, OSError):
            return []

    def has_new_predict(self) -> bool:
        try:
            code = snapshots.present(self._session)
            if code.listing == self._session.state().declaration.code:
                return False
            changed = declaring.edits(self._session, drafting.draft(self._session))
            return serving.is_only_edit(self._session, code, changed)
        except (OnereadError, OSError):
            return False

    def has_lost_opening(self) -> bool:
        try:
            return bool(admission.lost_openings(self._session))
        except OnereadError:
            return False

    def changed_outside_code(self) -> list[str]:
        return list(outside_code.changed(self._session.state()))
