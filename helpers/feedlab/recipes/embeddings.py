"""A classifier on a frozen backbone: embed each sample once, and train one linear layer."""

from typing import Any

import torch
import transformers
from torch import nn

from .device import OnDevice
from .loader import resumable_loader
from .processed import ProcessedAudio, ProcessedImages
from .ranks import from_all_ranks, seeded


class Embedder:
    """Turns a table of images or clips into embeddings. Clips are cut or padded to `seconds`.

    `reading` is for the dataset, such as `white`.
    """

    def __init__(
        self,
        checkpoint: str,
        device: torch.device | str = "cpu",
        seconds: float = 2,
        **reading: Any,
    ) -> None:
        model = transformers.AutoModel.from_pretrained(checkpoint).to(device).eval()
        self.backbone = model.get_encoder() if model.config.is_encoder_decoder else model
        self.checkpoint, self.device, self.seconds, self.reading = (
            checkpoint,
            device,
            seconds,
            reading,
        )

    @torch.no_grad()
    def __call__(self, table: Any, batch_size: int = 8) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The embeddings and labels, in the table's order. On several ranks, all must call it."""
        samples: Any
        if "audio" in table.column_names:
            samples = ProcessedAudio(table, self.checkpoint, self.seconds, **self.reading)
        else:
            samples = ProcessedImages(table, self.checkpoint, **self.reading)
        loader, mine = resumable_loader(samples, batch_size, shuffle=False), dict[int, Any]()
        for rows, batch in zip(
            loader.batch_sampler or (), OnDevice(loader, self.device), strict=True
        ):
            batch.pop("labels", None)
            states = self.backbone(**batch).last_hidden_state
            # A convolutional network gives (N, C, H, W), and a transformer (N, positions, C).
            means = states.mean(dim=(2, 3) if states.ndim == 4 else 1)
            mine.update(zip(rows, means.cpu().numpy(), strict=True))
        by_row = {row: mean for share in from_all_ranks(mine) for row, mean in share.items()}
        return torch.stack([torch.tensor(by_row[row]) for row in sorted(by_row)]), samples.labels


def fit_head(
    embeddings: torch.Tensor, labels: torch.Tensor, classes: int, epochs: int = 30
) -> nn.Linear:
    """A linear layer from embeddings to classes. It is small, so each rank trains the same one."""
    with seeded("head"):
        head = nn.Linear(embeddings.shape[1], classes)
        optimizer = torch.optim.AdamW(head.parameters(), lr=0.003)
        for _ in range(epochs):
            for rows in torch.randperm(len(labels)).split(16):
                optimizer.zero_grad()
                nn.functional.cross_entropy(head(embeddings[rows]), labels[rows]).backward()
                optimizer.step()
    return head
