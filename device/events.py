# Turns a stream's predictions into events. The host imports this file, and it ends every classifier's module.
_QUIET = "background healthy idle negative noise none normal other rest silence still unknown"
_ANOMALY = "anomaly"


class Events:
    "An event is a prediction that is known, confident, held for `hold` hops, and not the last event again."

    def __init__(
        self,
        background: "str | tuple | None" = None,
        confidence: "float | None" = None,
        hold: int = 2,
        release: int = 4,
        model: dict = globals(),  # noqa: B008
    ) -> None:
        labels = model["labels"]
        if background is None:
            background = [name for name in labels if name.lower().strip("_") in _QUIET.split()]
        self.background = (background,) if isinstance(background, str) else tuple(background)
        for name in self.background:
            if name not in labels:
                raise ValueError("the background must be among the labels: " + ", ".join(labels))
        if confidence is None:
            # An anomaly's threshold is set in training.
            confidence = 0.5 if _ANOMALY in labels else 0.7
        if not 0 <= confidence <= 1 or hold < 1 or release < 1:
            raise ValueError("the confidence must be from 0 to 1, and hold and release at least 1")
        self.confidence, self.hold, self.release = confidence, hold, release
        self._labels, self._probabilities, self._novelty = labels, model["probabilities"], model["novelty"]
        self.reset()

    def reset(self) -> None:
        "Forget the predictions so far."
        self._candidate = self._event = None
        self._held = self._absent = 0

    def update(self, answer: "int | None") -> "int | None":
        "Takes what `push` or `predict` has just returned, and gives it back if it starts an event."
        if answer is None:
            return None
        name = self._labels[answer]
        # The cheapest test is first. To be unlike the training data is what an anomaly is.
        if (
            name in self.background
            or (name != _ANOMALY and self._novelty() > 1)
            or self._probabilities()[answer] < self.confidence
        ):
            answer = None
        self._held = min(self._held + 1, self.hold) if answer == self._candidate else 1
        self._candidate = answer
        self._absent = 0 if answer == self._event else self._absent + 1
        if self._absent >= self.release:
            self._event, self._absent = None, 0
        if answer is None or answer == self._event or self._held < self.hold:
            return None
        self._event, self._absent = answer, 0
        return answer
