"""Replays the gate on the host, skipping the work for replies that plainly hold no loop."""

from collections import deque
from collections.abc import Sequence

from duc_guard.guard.context import CONTEXT
from duc_guard.guard.gate import ECHO_COUNT, ECHO_WINDOW, Gate, Verdict, replay
from duc_guard.guard.phrases import WORDS_ALLOWANCE
from duc_guard.guard.vocabulary import Kind, Vocabulary


class Screen:
    """Plain lists of what `Watch` looks up per token. Build one per vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        kinds = vocabulary.kinds.unbind(1)
        marks = kinds[Kind.MARKER] | kinds[Kind.SEPARATOR] | kinds[Kind.NEWLINE]
        counters = kinds[Kind.NUMBER] | kinds[Kind.NUMERAL] | kinds[Kind.INITIAL]
        self.judged: list[bool] = (~(marks | counters)).tolist()
        self.may_cut: list[bool] = (marks | kinds[Kind.STOP] | kinds[Kind.COMMA]).tolist()
        self.starts_word: list[bool] = (kinds[Kind.LETTER] & ~kinds[Kind.GLUED]).tolist()
        self.shapes: list[int] = vocabulary.shapes.tolist()


class Watch:
    """Follows one reply, and knows the index of the first token at which its gate is open.

    A token pair that is new to the reply makes a new phrase, so the gate cannot open soon after one.
    Only where neither that nor a varied wording rules a loop out is the gate itself run.
    """

    def __init__(self, screen: Screen, prompt: Sequence[int]) -> None:
        self._screen, self._prompt = screen, prompt
        self._reply: list[int] = []
        self._pairs: set[tuple[int, int]] = set()
        self._last_new = -1
        self._last_seen: dict[int, int] = {}
        self._echoes: deque[int] = deque(maxlen=ECHO_COUNT)
        self._gate: Gate | None = None
        self._judged = 0
        self.first_open: int | None = None

    def __len__(self) -> int:
        return len(self._reply)

    def extend(self, tokens: Sequence[int]) -> None:
        if self.first_open is not None or not self.suspects(tokens):
            return
        if self._gate is None:
            self._gate = Gate(self._screen.vocabulary, slots=1)
            self._gate.admit(0, self._prompt)
        opened = self._gate.feed(0, self._reply[self._judged :], self._judged).first_open()
        if opened is not None:
            self.first_open = self._judged + opened
        self._judged = len(self._reply)

    def suspects(self, tokens: Sequence[int]) -> bool:
        """Takes `tokens` in, and says whether the gate might open on them."""
        screen, reply, blank = self._screen, self._reply, self._screen.vocabulary.blank
        suspect = False
        for index, raw in enumerate(tokens, len(reply)):
            token = min(raw, blank)
            previous = reply[-1] if reply else blank
            reply.append(token)
            shape = screen.shapes[token]
            pair = (blank if screen.may_cut[previous] else screen.shapes[previous], shape)
            # After a possible cut the phrase may be this token alone, which is new only if the token is.
            if screen.judged[token] and pair not in self._pairs:
                self._last_new = index
            self._pairs.add(pair)
            self._pairs.add((blank, shape))
            if screen.starts_word[token] and index - self._last_seen.get(shape, -CONTEXT) < CONTEXT:
                self._echoes.append(index)
            self._last_seen[shape] = index
            mutating = len(self._echoes) == ECHO_COUNT and index - self._echoes[0] < ECHO_WINDOW
            suspect = suspect or mutating or index - self._last_new >= WORDS_ALLOWANCE
        return suspect


def replay_if_opened(screen: Screen, prompt: Sequence[int], reply: Sequence[int]) -> Verdict | None:
    """The verdicts that acted on a finished reply, or None if its gate stayed shut."""
    judged = reply[:-1]  # The last token never enters the model.
    if not Watch(screen, prompt).suspects(judged):
        return None
    verdict = replay(screen.vocabulary, prompt, judged)
    return verdict if verdict.level.any() else None
