"""The loop that trains every task."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from .checkpoint import Checkpoint
from .optimizer import LazyAdam
from .process_group import ProcessGroup

# A small set has few steps in an epoch, so patience in epochs alone would stop it before it learns.
_MIN_PATIENCE_STEPS = 150


@dataclass(kw_only=True)
class Trainer:
    """Trains `network`, and leaves it with the averaged weights of its best epoch.

    `metric` takes what `decide` made of the scores for `validation`, and its loss. It is maximised.
    `callback` sees each epoch's figures while the network has the averaged weights, and may stop the run.
    """

    network: Any
    buffers: list[Tensor]  # what else changes in training, such as a batch norm's statistics
    examples: Any
    validation: Any
    decide: Callable[[Tensor], Tensor]
    metric: Callable[[np.ndarray, float], float]
    callback: Callable[[dict[str, float]], Any] | None
    optimizer: LazyAdam
    epochs: int
    patience: int
    batch_size: int
    max_nodes: int
    seed: int
    group: ProcessGroup
    checkpoint: Checkpoint | None
    verbose: bool

    def run(self) -> list[dict[str, float]]:
        """Train, and return each epoch's figures."""
        parameters = [*self.network.parameters(), *self.buffers]
        best = [parameter.detach().clone() for parameter in parameters]
        state = self.optimizer.tensors() | {f"best.{number}": part for number, part in enumerate(best)}
        state |= {f"buffer.{number}": buffer for number, buffer in enumerate(self.buffers)}
        history = self.checkpoint.restore(state) if self.checkpoint else []
        steps = math.ceil(len(self.examples) / self.batch_size)
        patience = max(self.patience, math.ceil(_MIN_PATIENCE_STEPS / steps))
        stopped, quiet = False, not self.verbose or self.group.rank > 0
        with tqdm(
            total=self.epochs * steps,
            initial=len(history) * steps,
            unit="batch",
            disable=quiet,
            mininterval=0.5,
        ) as bar:
            while not stopped and len(history) < self.epochs and _stalled_epochs(history) < patience:
                record = self._epoch(len(history), bar.update)
                history.append(record)
                with self.optimizer.averaged():
                    if self.validation is not None:
                        record |= self._validate()
                    if _best_epoch(history) == len(history) - 1:
                        for kept, parameter in zip(best, parameters, strict=True):
                            kept.copy_(parameter.detach())
                    if self.callback is not None:
                        stopped = any(self.group.gather(bool(self.callback(dict(record)))))
                if self.checkpoint:
                    self.checkpoint.save(state, history)
                shown = {name: f"{record[name]:.4f}" for name in ("loss", "validation") if name in record}
                bar.set_postfix({"epoch": len(history)} | shown)
            bar.total = bar.n
        for kept, parameter in zip(best, parameters, strict=True):
            parameter.data = kept
        self.network.eval()
        return history

    def _epoch(self, epoch: int, advance: Callable[[], object]) -> dict[str, float]:
        start = time.perf_counter()
        # All chance follows from the seed and the epoch, so a resumed run goes on as it would have.
        rng = np.random.default_rng([self.seed, epoch])
        parameters = list(self.network.parameters())
        seed_torch(int(rng.integers(2**62)) + self.group.rank, parameters[0].device)
        examples, order = self.examples.for_epoch(rng), rng.permutation(len(self.examples))
        counts, sizes = examples.target_counts(), examples.node_counts(np.arange(len(order)))
        total = parameters[0].new_zeros(())
        self.network.train()
        for first in range(0, len(order), self.batch_size):
            trees = order[first : first + self.batch_size]
            count = max(1, int(counts[trees].sum()))
            for batch in examples.batches(self.max_nodes, self.group.share(trees, sizes)):
                loss = self.network.loss(self.network(batch), batch)
                (loss / count).backward()
                total += loss.detach()
            self.group.sum_gradients(parameters)
            self.optimizer.step()
            advance()
        mean = sum(self.group.gather(float(total))) / max(1, int(counts.sum()))
        if not math.isfinite(mean + sum(float(parameter.detach().sum()) for parameter in parameters)):
            raise ValueError(
                f"training diverged in epoch {epoch + 1}: the loss or the weights are no longer finite. "
                "Lower learning_rate"
            )
        return {"epoch": epoch + 1, "loss": mean, "seconds": time.perf_counter() - start}

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        self.network.eval()
        examples, group, results = self.validation, self.group, []
        parts = list(examples.split(np.arange(len(examples)), self.max_nodes))
        # Consecutive shares keep the order.
        first, end = (len(parts) * rank // group.size for rank in (group.rank, group.rank + 1))
        for part in parts[first:end]:
            batch = examples.batch(part)
            scores = self.network(batch)
            loss = 0.0 if batch.targets is None else float(self.network.loss(scores, batch))
            results.append((self.decide(scores).numpy(force=True), loss))
        decisions, losses = zip(*(result for share in group.gather(results) for result in share), strict=True)
        loss = sum(losses) / max(1, int(examples.target_counts().sum()))
        return {"validation": self.metric(np.concatenate(decisions), loss), "validation_loss": loss}


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the CPU and this device. `torch.manual_seed` would reseed every GPU."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def _best_epoch(history: list[dict[str, float]]) -> int:
    """The best metric wins, then the lowest validation loss, then the latest epoch."""
    ranks = [
        (record.get("validation", 0), -record.get("validation_loss", 0), at)
        for at, record in enumerate(history)
    ]
    return max(ranks)[2] if ranks else 0


def _stalled_epochs(history: list[dict[str, float]]) -> int:
    """Epochs since the best one. A metric on a small set is noisy, so a falling loss is progress too."""
    if not history:
        return 0
    lowest_loss = min(range(len(history)), key=lambda at: history[at].get("validation_loss", 0))
    return len(history) - 1 - max(_best_epoch(history), lowest_loss)
