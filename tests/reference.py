"""The algorithms as a textbook states them: every weight on every row, and no tricks."""

import math

import numpy as np


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def standardised(X, intercept=True):
    columns = []
    for column in X.T:
        nonzero = column[column != 0]
        is_flag = len(set(nonzero)) == 1 and len(nonzero) < len(column)
        if intercept and len(nonzero) > len(column) / 2 and not is_flag:
            columns.append((column - column.mean()) / column.std() if column.std() else column * 0)
        else:
            columns.append(column / math.sqrt((nonzero**2).mean()) if len(nonzero) else column)
    return np.array(columns).T


def contests(scores, label, multiclass):
    """Each is a lead, and the classes that move with their signs."""
    if len(scores) == 1:
        sign = 1 if label == 1 else -1
        return [(sign * scores[0], [(0, sign)])]
    if multiclass == "ovr":
        return [(score, [(k, 1)]) if k == label else (-score, [(k, -1)]) for k, score in enumerate(scores)]
    rival = max((k for k in range(len(scores)) if k != label), key=scores.__getitem__)
    return [(scores[label] - scores[rival], [(label, 1), (rival, -1)])]


def linear(
    X, y, epochs, lr=1.0, average=True, rule="perceptron", margin=None, multiclass="joint", penalty=None,
    alpha=0.0001, l1_ratio=0.15, class_weight=None, sample_weight=None, intercept=True,
):  # fmt: skip
    """The weights, the biases, and the mistakes of each epoch, in file order."""
    rows, outputs = X.tolist(), max(y) + 1 if max(y) > 1 else 1
    margin = (rule != "perceptron") * 1.0 if margin is None else margin
    share = {"l1": 1, "l2": 0}.get(penalty, l1_ratio)
    l1, l2 = (lr * alpha * share, lr * alpha * (1 - share)) if penalty else (0, 0)
    w, paid = ([[0.0] * X.shape[1] for _ in range(outputs)] for _ in range(2))
    b, owed, trail, mistakes = [0.0] * outputs, 0.0, [], [0] * epochs
    for epoch in range(epochs):
        for i, (x, label) in enumerate(zip(rows, y, strict=True)):
            scores = [dot(w[k], x) + b[k] for k in range(outputs)]
            w = [[value * (1 - l2) for value in weights] for weights in w]
            for lead, moves in contests(scores, label, multiclass):
                if lead > margin:
                    continue
                mistakes[epoch] += lead <= 0
                norm, step = len(moves) * dot(x, x), lr
                if rule == "pa1":
                    step = min(lr, (margin - lead) / norm) if norm else 0
                elif rule == "pa2":
                    step = (margin - lead) / (norm + 0.5 / lr)
                step *= 1 if sample_weight is None else sample_weight[i]
                if class_weight and (outputs == 1 or moves[0][1] > 0):
                    step *= class_weight.get(label, 1)
                for k, sign in moves:
                    w[k] = [value + sign * step * feature for value, feature in zip(w[k], x, strict=True)]
                    b[k] += sign * step * intercept
            owed += l1
            for k in range(outputs if l1 else 0):
                for j, old in enumerate(w[k]):
                    if old:
                        w[k][j] = max(0, old - owed - paid[k][j]) if old > 0 else min(0, old + owed - paid[k][j])
                        paid[k][j] += w[k][j] - old
            trail.append([[*w[k], b[k]] for k in range(outputs)])
    final = np.mean(trail, axis=0) if average else np.array(trail[-1])
    return final[:, :-1], final[:, -1], mistakes


def kernel(X, y, epochs, similarity, margin=0.0):
    """The averaged scores of the training rows, and the mistakes of each epoch, in file order."""
    rows, outputs = X.tolist(), max(y) + 1 if max(y) > 1 else 1
    made, mistakes, clock = [], [], 0

    def scores(x, weight=lambda when: 1):
        out = [0.0] * outputs
        for row, moves, when in made:
            for k, sign in moves:
                out[k] += sign * weight(when) * similarity(row, x)
        return out

    for _ in range(epochs):
        before, wrong = len(made), 0
        for x, label in zip(rows, y, strict=True):
            ((lead, moves),) = contests(scores(x), label, "joint")
            if lead <= margin:
                made.append((x, moves, clock))
            wrong, clock = wrong + (lead <= 0), clock + 1
        mistakes.append(wrong)
        if len(made) == before:
            break
    return np.array([scores(x, lambda when: (clock - when) / clock) for x in rows]).squeeze(), mistakes
