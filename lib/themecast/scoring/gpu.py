"""The transformer on a GPU: half precision, pinned buffers, and copies that overlap compute."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from themecast.features.histories import Histories
from themecast.models.base import ThemeModel
from themecast.models.transformer.model import Transformer
from themecast.scoring.runners import Scores


class DeviceRunner:
    """Queues a batch's work and returns at once, so that the next batch loads meanwhile.

    On the CPU, where tests run it, it does the same work with no streams and no pinning.
    """

    reuses = False

    def __init__(self, model: Transformer, device: torch.device) -> None:
        self._device, self._is_cuda = device, device.type == "cuda"
        self.model: ThemeModel = model.to(device)
        self.device = torch.cuda.get_device_name(device) if self._is_cuda else "CPU"
        self.batch_size = int(np.clip(6_000_000 // len(model.card.vocabulary), 1024, 65_536))
        self._copies = torch.cuda.Stream(device) if self._is_cuda else None

    def start(
        self, histories: Histories, encodings: np.ndarray | None, top: int, wanted: list[int]
    ) -> Callable[[], Scores]:
        """A batch that does not fit is halved, and later batches stay that small."""
        try:
            with torch.cuda.device(self._device) if self._is_cuda else nullcontext():
                return self._queue(histories, top, wanted)
        except torch.OutOfMemoryError:
            if len(histories) == 1:
                raise
        # Outside the handler, whose traceback holds the failed batch's tensors.
        torch.cuda.empty_cache()
        middle = len(histories) // 2
        self.batch_size = min(self.batch_size, middle)
        halves = [
            self.start(histories.take(rows), None, top, wanted)()
            for rows in (slice(middle), slice(middle, None))
        ]
        return lambda: Scores(*map(np.concatenate, zip(*halves, strict=True)))

    @torch.inference_mode()
    def _queue(self, histories: Histories, top: int, wanted: list[int]) -> Callable[[], Scores]:
        assert isinstance(self.model, Transformer)
        network, inputs = self.model.network, self.model.inputs(histories, self._move)
        with torch.autocast(self._device.type, torch.float16, enabled=self._is_cuda):
            encodings = network.encode(inputs)
        next_theme, in_window = network.probabilities(inputs, encodings)
        best, columns = next_theme.topk(top)
        of_wanted = in_window.index_select(1, self._move(np.array(wanted, np.int64)))
        # A copy from a GPU that does not block lands in pinned memory.
        results = [
            each.to("cpu", non_blocking=True)
            for each in (columns, best, in_window.gather(1, columns), of_wanted)
        ]
        done = torch.cuda.current_stream().record_event() if self._is_cuda else None

        def wait() -> Scores:
            if done:
                done.synchronize()
            return Scores(*(each.numpy() for each in results))

        return wait

    def _move(self, array: np.ndarray) -> Tensor:
        kind = torch.from_numpy(np.zeros(0, array.dtype)).dtype
        staged = torch.empty(array.shape, dtype=kind, pin_memory=self._is_cuda)
        np.copyto(staged.numpy(), array)
        if not self._copies:
            return staged
        compute = torch.cuda.current_stream()
        with torch.cuda.stream(self._copies):
            moved = staged.to(self._device, non_blocking=True)
        compute.wait_stream(self._copies)
        moved.record_stream(compute)
        return moved
