"""The Transformers Trainer teaches a tiny GPT-2 to count. Run it again to resume it."""

import argparse
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from steplog.integrations.transformers import SteplogCallback


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, default="runs")
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()

    counts = [torch.arange(first, first + 16) % 64 for first in range(64)]
    data = [{"input_ids": count, "labels": count} for count in counts]
    size = {"vocab_size": 64, "n_positions": 16, "n_embd": 32, "n_layer": 1, "n_head": 2}
    checkpoints = args.dir / "counting" / "checkpoints"
    trainer = Trainer(
        GPT2LMHeadModel(GPT2Config(**size, bos_token_id=0, eos_token_id=0)),
        TrainingArguments(
            checkpoints,
            max_steps=args.steps,
            learning_rate=0.01,
            logging_steps=5,
            logging_nan_inf_filter=False,
            eval_strategy="steps",
            eval_steps=50,
            save_steps=50,
        ),
        train_dataset=data[8:],
        eval_dataset=data[:8],
        callbacks=[SteplogCallback(args.dir, name="counting", resume=True)],
    )
    trainer.train(resume_from_checkpoint=any(checkpoints.glob("checkpoint-*")))


if __name__ == "__main__":
    main()
