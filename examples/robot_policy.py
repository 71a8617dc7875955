"""The input of a robot policy, from an RLDS folder such as those of Open X-Embodiment.

Each record is an episode. It becomes a row for each step, with the last two frames and the next eight actions. Rows are
shuffled while their frames are still encoded, and only the frames in a batch are decoded.

python examples/robot_policy.py /tmp/reach            # writes a sample dataset there, if the folder does not exist
python examples/robot_policy.py /data/bridge/0.1.0 --camera steps/observation/image_0 --size 224
"""

import argparse
import io
import json
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from torch import nn

import headrace as hr
from headrace import transforms

ACTION, PAST_FRAMES, FUTURE_ACTIONS = "steps/action", 1, 7


def write_samples(folder: Path, episodes: int = 60) -> None:
    """A dot moves towards the middle of the picture. Each action is its next move."""
    rng = np.random.default_rng(0)

    def frame(place: np.ndarray) -> bytes:
        distances, file = np.linalg.norm(np.mgrid[-1:1:32j, -1:1:32j] - place[:, None, None], axis=0), io.BytesIO()
        PIL.Image.fromarray(np.uint8(255 * np.exp(-20 * distances**2))).convert("RGB").save(file, "JPEG")
        return file.getvalue()

    def episode(number: int) -> dict:
        places = rng.uniform(-0.9, 0.9, 2) * 0.9 ** np.arange(rng.integers(10, 20))[:, None]
        return {"id": number, "steps/observation/image": list(map(frame, places)), ACTION: np.float32(-places).ravel()}

    hr.write(folder / "reach-train.tfrecord-00000-of-00001", map(episode, range(episodes)), format="tfrecord")
    image = {"image": {"shape": {"dimensions": [32, 32, 3]}, "dtype": "uint8"}}
    step = {
        "observation": {"featuresDict": {"features": {"image": image}}},
        "action": {"tensor": {"shape": {"dimensions": [2]}, "dtype": "float32"}},
    }
    steps = {"pythonClassName": "Dataset", "sequence": {"feature": {"featuresDict": {"features": step}}, "length": -1}}
    (folder / "features.json").write_text(json.dumps({"featuresDict": {"features": {"steps": steps}}}))
    info = {"name": "reach", "splits": [{"name": "train", "shardLengths": [episodes]}]}
    (folder / "dataset_info.json").write_text(json.dumps(info))


def make_loader(folder: Path, split: str, camera: str, size: int) -> hr.Loader:
    episodes = hr.dataset(folder, [camera, ACTION], split=split)
    steps = episodes.map(transforms.windows([camera, ACTION], past=[PAST_FRAMES, 0], future=[0, FUTURE_ACTIONS]))
    frames = hr.Image(size, count=PAST_FRAMES + 1, dtype="float32", channels_first=True)
    return hr.Loader(steps, 32, shuffle=True, transform=transforms.decode_image(camera, frames), to="torch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--camera", default="steps/observation/image")
    parser.add_argument("--size", type=int, default=32)
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        write_samples(arguments.folder)
    camera = arguments.camera
    train, held = (
        make_loader(arguments.folder, split, camera, arguments.size) for split in ("train[:90%]", "train[90%:]")
    )

    first = next(iter(held))
    print(f"frames {tuple(first[camera].shape)}, actions {tuple(first[ACTION].shape)}")
    torch.manual_seed(0)
    policy = nn.Sequential(nn.Flatten(), nn.Linear(first[camera][0].numel(), first[ACTION][0].numel()))
    optimizer = torch.optim.Adam(policy.parameters(), 1e-3)

    def loss_of(batch: dict) -> torch.Tensor:
        """Actions past an episode's end repeat its last, and do not count."""
        errors = (policy(batch[camera]).view_as(batch[ACTION]) - batch[ACTION]).square().mean(-1)
        return errors[batch[f"{ACTION}_mask"]].mean()

    def held_out_loss() -> float:
        with torch.no_grad():
            return np.mean([loss_of(batch).item() for batch in held])

    print(f"untrained: held-out loss {held_out_loss():.4f}")
    for epoch in range(3):
        for batch in train:
            optimizer.zero_grad()
            loss_of(batch).backward()
            optimizer.step()
        print(f"epoch {epoch}: held-out loss {held_out_loss():.4f}")


if __name__ == "__main__":
    main()
