"""Each loss beside a reference that is written pair by pair, from its formula."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cfsdk import Absent, Batch, Caption, Claim, CounterfactualSet, Edit, Member, Pair, Thing
from cfsdk_plugins.losses.set_aware import SetAware, shuffle_words
from cfsdk_plugins.losses.sigmoid import Sigmoid
from cfsdk_plugins.losses.softmax import Contrastive, MultiChoice
from cfsdk_plugins.losses.twins import Twins
from cfsdk_tests.support.scenes import at, labelled, pets, scene, there_is


class Table:
    """A model with a free score for every image and text."""

    def __init__(self):
        self.cells, self.asked = {}, 0
        self.bias = torch.tensor(-0.7, dtype=torch.float64, requires_grad=True)
        self._rng = torch.Generator().manual_seed(0)

    def __call__(self, image, text):
        if (image, text) not in self.cells:
            self.cells[image, text] = (3 * torch.randn((), generator=self._rng, dtype=torch.float64)).requires_grad_()
        return self.cells[image, text]

    def batch(self, sets):
        def score(blocks):
            self.asked += sum(len(block.images) * len(block.texts) for block in blocks)
            return [torch.stack([torch.stack([self(i, t) for t in b.texts]) for i in b.images]) for b in blocks]

        return Batch(sets, score, self.bias)

    def gradient(self, value):
        leaves = [self.bias, *self.cells.values()]
        return torch.stack(torch.autograd.grad(value + 0 * self.bias, leaves, materialize_grads=True))


def pairs(sets, z):
    """List (image, caption, score, label) for the batch, where an image or caption is (set, position)."""
    found = []
    for s, item in enumerate(sets):
        for i, member in enumerate(item.members):
            maybe_true = [c.text for j, c in enumerate(item.captions) if item.labels[i][j] != -1]
            for t, other in enumerate(sets):
                for j, caption in enumerate(other.captions):
                    label = item.labels[i][j] if s == t else 0 if caption.text in maybe_true else -1
                    found.append(((s, i), (t, j), z(member.image, caption.text), label))
    return found


def softplus(x):
    return torch.log(1 + torch.exp(x))


def naive_sigmoid(sets, z):
    total = sum(softplus(-label * (score + z.bias)) for _, _, score, label in pairs(sets, z) if label)
    return total / sum(len(item.members) for item in sets)


def naive_softmax(listed):
    means = []
    for side in (0, 1):
        losses = []
        for true in (pair for pair in listed if pair[3] == 1):
            rivals = [torch.exp(pair[2]) for pair in listed if pair[side] == true[side] and pair[3] == -1]
            if rivals:
                losses.append(-torch.log(torch.exp(true[2]) / (torch.exp(true[2]) + sum(rivals))))
        means.append(sum(losses) / len(losses) if losses else 0 * listed[0][2])
    return sum(means) / 2


def naive_contrastive(sets, z):
    return naive_softmax(pairs(sets, z))


def naive_multi_choice(sets, z):
    return naive_softmax([pair for pair in pairs(sets, z) if pair[0][0] == pair[1][0]])


def naive_set_aware(sets, z):
    total = 0
    for (s, i), (t, j), score, label in pairs(sets, z):
        if label and (s == t or i == j == 0):
            total += softplus(-label * (score + z.bias))
        if (s, i) == (t, j):
            shuffled = z(sets[s].members[i].image, shuffle_words(sets[s].captions[j].text))
            total += -torch.log(torch.exp(score) / (torch.exp(score) + torch.exp(shuffled)))
    return total


CASES = [
    (Sigmoid, naive_sigmoid),
    (Contrastive, naive_contrastive),
    (MultiChoice, naive_multi_choice),
    (SetAware, naive_set_aware),
]


@st.composite
def batches(draw):
    """Ragged sets with further captions and unknown labels, whose captions recur from set to set."""
    sets = []
    for number in range(draw(st.integers(1, 3))):
        images, extra = draw(st.integers(2, 4)), draw(st.integers(0, 2))
        label = st.sampled_from([-1, -1, 0, 1])
        labels = [[1 if i == j else draw(label) for j in range(images + extra)] for i in range(images)]
        texts = draw(st.permutations([f"thing {n} is over there" for n in range(8)]))[: images + extra]
        sets.append(labelled(str(number), labels, texts))
    return sets


@pytest.mark.parametrize(("loss", "reference"), CASES)
@given(sets=batches())
def test_value_and_gradient_match_the_reference(loss, reference, sets):
    z = Table()
    ours, theirs = loss().compute(z.batch(sets)).total, reference(sets, z)
    assert ours.item() == pytest.approx(theirs.item(), abs=1e-7)
    torch.testing.assert_close(z.gradient(ours), z.gradient(theirs))


@pytest.mark.parametrize(("loss", "reference"), CASES)
def test_an_unknown_pair_gets_no_gradient_and_a_false_one_does(loss, reference):
    for label, moves in ((0, False), (-1, True)):
        z, item = Table(), labelled("a", [[1, label], [-1, 1]])
        total = loss().compute(z.batch([item])).total
        (slope,) = torch.autograd.grad(total, z(item.members[0].image, item.captions[1].text))
        assert (slope.item() > 0) == moves


def test_the_set_aware_loss_by_hand():
    # Every score is 0 and so is the bias: each of 8 pairs within sets, 2 across and 4 shuffles costs ln 2.
    sets = [labelled(id, [[1, -1], [-1, 1]]) for id in "ab"]
    batch = Batch(sets, lambda blocks: [torch.zeros(len(b.images), len(b.texts)) for b in blocks], torch.tensor(0.0))
    terms = {name: term.item() / 0.693147 for name, term in SetAware().compute(batch).terms.items()}
    assert terms == pytest.approx({"intra": 8, "inter": 2, "neg": 4}, rel=1e-4)
    assert SetAware(neg=0, inter=3, reduction="mean").compute(batch).total.item() == pytest.approx(7 * 0.693147)


def test_contrastive_is_clips_loss_when_the_labels_are_diagonal():
    z, sets = Table(), [labelled(id, [[1, -1], [-1, 1]]) for id in "ab"]
    (scores,) = z.batch(sets).scores([(range(4), range(4))])
    expected = sum(torch.nn.functional.cross_entropy(s, torch.arange(4)) for s in (scores, scores.T)) / 2
    assert Contrastive().compute(z.batch(sets)).total.item() == pytest.approx(expected.item())


def test_a_claim_that_holds_in_another_set_is_no_negative():
    first = pets(id="a")
    reworded = replace(first, set_id="b", captions=tuple(c.but(text=f"so: {c.text}") for c in first.captions))
    labels = Table().batch([first, reworded]).labels(range(3), range(3, 6))
    assert labels.tolist() == [[0, -1, -1], [0, 0, 0], [-1, -1, 0]]


def test_the_set_aware_loss_asks_for_few_pairs():
    n, m, z = 6, 3, Table()
    SetAware().compute(z.batch([labelled(str(s), (2 * torch.eye(m) - 1).int().tolist()) for s in range(n)]))
    assert z.asked == n * m * m + n * n + 2 * n * m


@given(st.lists(st.sampled_from(["a", "dog", "cat", "and", "left"]), min_size=1, max_size=7))
def test_a_shuffle_has_the_same_words_and_is_never_the_caption(words):
    shuffled = shuffle_words(" ".join(words))
    assert shuffled is None or (sorted(shuffled.split()) == sorted(words) and shuffled.split() != words)
    assert shuffle_words("a dog and a cat") not in (None, "a cat and a dog")


def test_texts_that_the_model_cannot_tell_apart_are_no_negatives_across_sets_or_as_shuffles():
    sets = [labelled("a", [[1]], ["red star on top"]), labelled("b", [[1]], ["on top red star"])]

    def terms(seen):
        batch = Batch(sets, lambda bs: [torch.zeros(len(b.images), len(b.texts)) for b in bs], torch.tensor(0.0), seen)
        return {name: round(term.item() / 0.693147) for name, term in SetAware().compute(batch).terms.items()}

    assert terms(str) == {"intra": 2, "inter": 2, "neg": 2}
    assert terms(lambda text: frozenset(text.split())) == {"intra": 2, "inter": 0, "neg": 0}


def denial(id, first_has_cat):
    """Return a set of a dog with and without a cat."""
    dog, cat = at("dog", 0.2), at("cat", 0.8)
    no_cat = Caption(text=f"no cat {id}", claim=Claim.of(Absent(thing=Thing(name="cat"))))
    sides = [(scene(dog), no_cat), (scene(dog, cat), there_is("cat"))][:: -1 if first_has_cat else 1]
    edit, pair = Edit(kind="negation", operation="add"), Pair(before=sides[0][1], after=sides[1][1])
    members = [Member(f"{id}0".encode(), sides[0][0], edit), Member(f"{id}1".encode(), sides[1][0], edit, (pair,))]
    return CounterfactualSet.of(id, id, "train", members)


def test_twins_compares_a_caption_with_its_twin_alone_on_every_image_that_decides():
    z, item = Table(), denial("a", False)
    unsure = replace(item.members[0], image=b"unsure", scene=scene(complete=()))
    empty = replace(item.members[0], image=b"empty", scene=scene())
    others = CounterfactualSet("b", "b", "train", (unsure, empty), (there_is("bus"),), ((0,), (0,)))
    terms = Twins(image=2).compute(z.batch([item, others])).terms

    def against(image, true, false):
        return softplus(z(image, false) - z(image, true))

    lacking, having = against(b"a0", "no cat a", "cat"), against(b"a1", "cat", "no cat a")
    by_image = softplus(z(b"a1", "no cat a") - z(b"a0", "no cat a")) + softplus(z(b"a0", "cat") - z(b"a1", "cat"))
    torch.testing.assert_close(terms["text"], (lacking + having) / 2)
    torch.testing.assert_close(terms["image"], by_image)
    # Two images lack a cat and one has it, yet each answer gets half the weight.
    torch.testing.assert_close(terms["across"], ((lacking + against(b"empty", "no cat a", "cat")) / 2 + having) / 2)


def test_twins_passes_over_a_pair_that_is_true_twice_and_ignores_the_order_of_sets():
    z = Table()
    sets = [pets(), denial("a", False), denial("b", True)]
    torch.testing.assert_close(*(Twins().compute(z.batch(order)).total for order in (sets, sets[::-1])))
    alone = Twins(others=0, image=0).compute(z.batch([pets().keep([0, 1])])).total
    torch.testing.assert_close(alone, softplus(z(b"0", "dog and cat") - z(b"0", "dog")))
