"""Acting on a session while its turn is under way, as a user would."""

from notebook_chat.agent.observer import TurnObserver
from notebook_chat.agent.turn import PreparedTurn, run_turn


class Watcher(TurnObserver):
    """Calls `act` once, when `ready(lives)` first holds. Approves with `answers`, in order."""

    guards_local_data = True

    def __init__(self, ready=lambda lives: False, act=None, answers=()):
        self.ready, self.act, self.answers = ready, act, list(answers)
        self.lives, self.questions, self.statuses = [], [], set()

    def begin(self, lives):
        self.lives = lives

    def poll(self):
        self.statuses.update(live.status for live in self.lives)
        if self.act and self.ready(self.lives):
            act, self.act = self.act, None
            act()

    def ask(self, permission):
        self.questions.append((permission.question, permission.detail))
        answer = self.answers.pop(0)
        return {True: "yes", False: "no"}.get(answer, answer)


def watch(session, *arguments, **options):
    watcher = Watcher(*arguments, **options)
    session._conversation.workspace.host.observer = lambda: watcher
    return watcher


def run(session, question, observer, turn=None):
    """Runs a question that is already put together, as a new turn or as that one."""
    conversation = session._conversation
    if turn is None:
        turn, _ = conversation.workspace.placement.place(
            conversation.log, "turn", question.prompt.text
        )
    return run_turn(PreparedTurn(conversation, turn, question), observer)


def has_shown(text):
    return lambda lives: any("".join(live.text) == text for live in lives)


def interrupt():
    raise KeyboardInterrupt
