import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentflow_env.learners.flow_grpo import FlowGRPO
from agentflow_env.learners.policy import Policy
from agentflow_env.learners.sampler import Sample
from agentflow_env.learners.scoring import Row, score
from agentflow_env.learners.tree import Tree, pack
from agentflow_env.learners.update import accumulate, assign_credit

ROWS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), min_size=1, max_size=8)


@given(ROWS, st.integers(0, 10))
def test_a_node_sees_exactly_its_own_row(rows, start):
    tree = Tree()
    paths = [tree.add(row) for row in rows]
    assert len(tree) == len({tuple(row[: i + 1]) for row in rows for i in range(len(row))})
    start = min(start, len(tree) - 1)
    visible = tree.visible(start, len(tree))
    for path in paths:
        for depth, node in enumerate(path):
            assert tree.depths[node] == depth
            if node >= start:
                assert list(visible[node - start].nonzero()[0]) == path[: depth + 1]


@given(ROWS, st.integers(1, 20))
def test_packing_keeps_every_row_and_the_cap(rows, cap):
    parts = list(pack(rows, cap))
    assert sorted(i for part in parts for i in part) == list(range(len(rows)))
    for part in parts:
        tree = Tree()
        longest = max(len(tree.add(rows[i])) for i in part)
        assert len(tree) <= max(cap, longest)


def outcome(policy, groups, **settings):
    """Each row's log-probabilities, and the gradient of the whole batch."""
    algorithm = FlowGRPO(beta=0, **settings)
    assign_credit(algorithm, groups)
    rows = [row for group in groups for episode in group for row in episode.rows]
    for row in rows:
        row.old = None
    policy.model.zero_grad()
    accumulate(algorithm, policy, rows)
    gradient = torch.cat([p.grad.flatten() for p in policy.parameters])
    assert gradient.norm() > 1e-3
    return torch.cat([row.old for row in rows]), gradient


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3"])
@pytest.mark.parametrize(("lora_rank", "lora_layers"), [(4, 1.0), (4, 0.5), (0, 1.0)])
def test_l6_the_tree_equals_dense_rows_however_it_is_cut(
    make_model, make_policy, make_groups, architecture, lora_rank, lora_layers
):
    policy = make_policy(make_model(architecture), lora_rank, lora_layers=lora_layers)
    assert not policy.dense
    groups = make_groups(policy)
    found = [outcome(policy, groups, max_nodes=cap) for cap in (1, 8, 30, 10_000)]
    policy.dense = True
    for one in found:
        torch.testing.assert_close(one, outcome(policy, groups), atol=2e-5, rtol=1e-4)


def test_l6_shares_of_a_batch_add_up_to_its_gradient(make_policy, make_groups):
    policy = make_policy()
    groups = make_groups(policy)
    _, whole = outcome(policy, groups)
    policy.model.zero_grad()
    for group in groups:
        accumulate(FlowGRPO(beta=0), policy, [row for episode in group for row in episode.rows])
    torch.testing.assert_close(torch.cat([p.grad.flatten() for p in policy.parameters]), whole)


def test_the_tree_equals_dense_rows_on_a_real_model(smol, make_policy, make_groups):
    policy = make_policy(smol)
    groups = make_groups(policy)[:1]
    logprobs, gradient = outcome(policy, groups, max_nodes=20)
    policy.dense = True
    dense_logprobs, dense_gradient = outcome(policy, groups)
    torch.testing.assert_close(logprobs, dense_logprobs, atol=1e-3, rtol=0)
    assert (gradient - dense_gradient).norm() < 1e-3 * dense_gradient.norm()


def test_dense_rows_equal_the_plain_model(make_policy):
    policy = make_policy(dense=True)
    [(_, logprobs, entropy)] = score(policy, [Row([5, 6, 7], Sample([8, 9]))], 0.5, 99)
    logits = policy.model(torch.tensor([[5, 6, 7, 8]])).logits[0, 2:]
    expected = torch.distributions.Categorical(logits=logits / 0.5)
    torch.testing.assert_close(logprobs, expected.log_prob(torch.tensor([8, 9])))
    torch.testing.assert_close(entropy, expected.entropy())


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("mistral", {"sliding_window": 4}), ("lfm2", {"layer_types": ["conv", "full_attention"]})],
)
def test_other_layers_fall_back_to_dense_rows(
    make_model, make_policy, make_groups, caplog, architecture, settings
):
    policy = make_policy(make_model(architecture, **settings))
    assert policy.dense
    assert "dense rows" in caplog.text
    groups = make_groups(policy)
    sampled = [x for group in groups for e in group for row in e.rows for x in row.sample.logprobs]
    torch.testing.assert_close(outcome(policy, groups)[0], torch.tensor(sampled), atol=1e-4, rtol=0)


@pytest.mark.parametrize("dense", [False, True])
def test_l11_logits_are_taken_at_action_tokens_only(tiny, dense):
    policy, places = Policy(tiny, 4, "cpu", dense=dense), []
    head = policy.model.get_output_embeddings()
    head.register_forward_hook(lambda module, inputs, output: places.append(output.shape[1]))
    list(score(policy, [Row([5] * 500 + [i], Sample([8, 9, 10])) for i in (1, 2)], 1.0, 999))
    assert sum(places) == 6
