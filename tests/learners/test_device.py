"""These run on the best device here, so on a machine with a GPU they are its checks."""

import json
import math

import pytest
import torch
import torch.distributed as dist

from agentflow_env.engines.local import LocalModel
from agentflow_env.engines.request import Request
from agentflow_env.learners.batch import rows_of
from agentflow_env.learners.flow_grpo import FlowGRPO
from agentflow_env.learners.loop import train
from agentflow_env.learners.model import parallel
from agentflow_env.learners.model.policy import Policy
from agentflow_env.learners.planner import load_planner
from agentflow_env.learners.ppo import PPO
from agentflow_env.learners.update import accumulate, assign_credit
from agentflow_env.models import choose_device


def gradient(policy, groups):
    """The batch's gradient, and the mean gap between the sampler's log-probabilities and these."""
    assign_credit(algorithm := FlowGRPO(), groups)
    sums = accumulate(algorithm, policy, rows_of(groups))
    whole = torch.cat([parallel.for_writer(p.grad).flatten().cpu() for p in policy.parameters])
    return whole, sums["sampler_gap"] / sums["tokens"]


@pytest.fixture
def one_rank(tmp_path):
    backend = "cpu:gloo,cuda:nccl" if choose_device("auto").type == "cuda" else "gloo"
    dist.init_process_group(backend, f"file://{tmp_path}/store", rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-3), ("bf16", 0.15)])
@pytest.mark.parametrize(
    "settings",
    [
        {"lora_layers": 0.5},
        {"lora_rank": 0},
        {"dense": True},
        {"recompute": True},
        {"sharded": True},
        {"sharded": True, "lora_rank": 0, "recompute": True},
    ],
    ids=str,
)
def test_the_gradient_is_that_of_dense_rows_in_fp32_on_a_cpu(
    tiny, make_groups, one_rank, precision, error, settings
):
    def make(device, **more):
        torch.manual_seed(0)
        return Policy(tiny, **{"lora_rank": 4, "device": device} | settings | more)

    policy = make("auto", precision=precision)
    with parallel.gathered(policy.model):
        groups = make_groups(policy)
    found, gap = gradient(policy, groups)
    for row in rows_of(groups):
        row.sample.floor, row.sample.floor_of = [], []
    wanted, _ = gradient(make("cpu", dense=True, sharded=False, precision="fp32"), groups)
    assert gap < error and (found - wanted).norm() < error * wanted.norm()


@pytest.mark.parametrize(("kind", "lora_rank"), [(FlowGRPO, 0), (PPO, 4)])
def test_a_run_goes_on_and_its_planner_loads(make_algorithm, kind, lora_rank):
    settings = {"kind": kind, "device": "auto", "lora_rank": lora_rank, "beta": 0.01}
    train(make_algorithm(steps=2, minibatches=2, **settings))
    train(resumed := make_algorithm(steps=3, minibatches=2, resume=True, **settings))
    rows = [*map(json.loads, (resumed.run_dir / "metrics.jsonl").read_text().splitlines())]
    assert [row["step"] for row in rows] == [0, 1, 2, 3]
    assert 0 < max(row.get("grad_norm", 0) for row in rows) < math.inf
    assert not any(row.get("skipped_updates") for row in rows)
    assert load_planner(resumed.run_dir)("a")


def test_a_small_adapter_is_not_rounded_away_in_bf16(make_policy, tmp_path):
    trained = make_policy()
    with torch.no_grad():
        for parameter in trained.parameters:
            parameter.fill_(1e-3)
    trained.save(tmp_path, trained.weights())
    model = Policy(str(tmp_path), precision="bf16").model
    deltas = [m.get_delta_weight("default") for m in model.modules() if hasattr(m, "base_layer")]
    assert deltas and all(d.mean().item() == pytest.approx(8e-6) for d in deltas)


def test_an_engine_replies_alike_alone_and_in_a_batch(tiny):
    model = LocalModel(tiny)
    requests = [
        Request([{"role": "system", "content": "ab" * 9}, {"role": "user", "content": text}], 1)
        for text in ("a", "a longer one")
    ]
    assert model.run_batch(requests) == [model.run_batch([one])[0] for one in requests]
