"""The index for searching a pile by words."""

import logging
import threading

import numpy as np

from keras_attr.errors import first_line
from train.curation.encoding import PileEncoder
from train.curation.pile import Pile, StepSizer

_LOG = logging.getLogger(__name__)
_FIRST_INDEXED = 12


class TextSearchIndex:
    """The pile's SigLIP vectors. They are slow to make, so they wait for a search by words."""

    def __init__(self, pile: Pile, encoder: PileEncoder, stop: threading.Event) -> None:
        self._pile, self._encoder, self._stop = pile, encoder, stop
        self._thread: threading.Thread | None = None
        self.vectors = np.zeros((0, 0), np.float32)  # Of the first rows.
        self.failure: str | None = None

    @property
    def is_started(self) -> bool:
        return self._thread is not None and not self.failure

    def start(self) -> None:
        if not self.is_started:
            self.failure = None
            # A download cannot be interrupted, so nothing waits for this thread at the end.
            self._thread = threading.Thread(target=self._keep_indexing, daemon=True)
            self._thread.start()

    def _keep_indexing(self) -> None:
        sizer = StepSizer(_FIRST_INDEXED)
        try:
            self._encoder.text_vector("thing")  # The first text takes seconds.
            while not self._stop.is_set():
                encoded, done = self._pile.encoded, len(self.vectors)
                if not encoded or done == len(encoded.names):
                    self._stop.wait(0.2)
                    continue
                step = slice(done, done + sizer.next())
                read = self._pile.reader(encoded.names[step])
                more = self._encoder.image_vectors(np.array(encoded.digests[step]), read)
                self.vectors = np.concatenate([self.vectors, more]) if done else more
        except Exception as error:  # As for encoding.
            self.failure = first_line(error)
