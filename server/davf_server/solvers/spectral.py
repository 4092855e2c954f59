"""`pvf`: proto-value functions, a weighted sum of the graph's smoothest eigenvectors."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, splu

from davf.arrays import Floats
from davf.diffusion import Options
from davf.errors import LimitExceeded
from davf_server.objective.equation import Equation
from davf_server.objective.problem import Report
from davf_server.solvers.fixed_point import Values, logarithms

MAX_BASIS = 1 << 25
"""The most nodes × eigenvectors: a quarter of a gibibyte, and twice that to find them."""

_DENSE_NODES = 400
_THIN_BAND = 2500  # A graph that can be numbered with no longer link is cheap to factorise.
_SHIFT = 1e-10


def project(
    equation: Equation, links: sparse.csr_array, options: Options, report: Report
) -> Values:
    """Solve the undirected walk's equation within the span of each part's eigenvectors."""
    nodes = links.shape[0]
    if nodes * min(nodes, options.eigenvectors) > MAX_BASIS:
        raise LimitExceeded(
            f"{nodes:,} nodes × {options.eigenvectors} eigenvectors is past the limit of "
            f'{MAX_BASIS:,}; ask for fewer eigenvectors, or use method="laplacian"'
        )
    model = equation.model
    # Each row of the equation reads V = r + carry · (mean of the linked nodes' values).
    carries = (model.discounts * (1 - model.endings))[:, 0]
    free = (carries > 1e-12) & (np.diff(links.indptr) > 0)
    values = np.where(free, 0.0, model.rewards[:, 0])
    forcing = np.where(free, model.back_up(values)[:, 0], 0.0)

    _, parts = csgraph.connected_components(links, directed=False)
    order = np.argsort(parts, kind="stable")
    links = links[order][:, order]
    bounds = np.append(0, np.cumsum(np.bincount(parts)))
    rng = np.random.default_rng(options.seed)
    for part in np.unique(parts[forcing != 0]):
        report(bounds[part] / nodes)
        span = slice(bounds[part], bounds[part + 1])
        members, inner = order[span], links[span, span]
        basis = smoothest(inner, options.eigenvectors, rng) * free[members, None]
        # Weighting the rows so makes the equation symmetric: the fit is then the best there is.
        weights = inner.sum(axis=1) / np.where(free[members], carries[members], 1.0)
        gram = basis.T @ (weights[:, None] * basis - inner @ basis)
        fit, *_ = linalg.lstsq(gram, basis.T @ (weights * forcing[members]), cond=1e-13)
        values[members] += basis @ fit

    # A few smooth functions overshoot around a peak, to values that no walk could have.
    if model.rewards.min() >= 0:
        values = np.maximum(values, 0.0)
    return logarithms(np.minimum(values, 1.0) if equation.units == "score" else values)


def smoothest(links: sparse.csr_array, count: int, rng: np.random.Generator) -> Floats:
    """Return `D^-½ U`, for the `count` lowest eigenvectors U of a connected `I − D^-½ A D^-½`."""
    nodes = links.shape[0]
    root = sparse.diags_array(links.sum(axis=1) ** -0.5)
    laplacian = sparse.eye_array(nodes) - root @ links @ root
    vectors: Floats
    if nodes <= max(_DENSE_NODES, 4 * count):
        _, vectors = linalg.eigh(laplacian.toarray(), subset_by_index=(0, min(count, nodes) - 1))
    else:
        try:
            vectors = _lanczos(laplacian.tocsr(), count, rng.standard_normal(nodes))
        except ArpackError:
            raise LimitExceeded(
                f"{count} eigenvectors of {nodes:,} nodes could not be told apart; "
                'ask for fewer, or use method="laplacian"'
            ) from None
    basis: Floats = root @ vectors
    return basis


def _lanczos(laplacian: sparse.csr_array, count: int, start: Floats) -> Floats:
    """Invert a long, thin graph, whose lowest eigenvalues crowd. A bushy one would fill memory."""
    places = np.argsort(csgraph.reverse_cuthill_mckee(laplacian, symmetric_mode=True))
    entries = laplacian.tocoo()
    vectors: Floats
    if np.abs(places[entries.row] - places[entries.col]).max() > _THIN_BAND:
        _, vectors = eigsh(laplacian, count, which="SA", v0=start, tol=1e-6, maxiter=2000)
        return vectors
    shifted = (laplacian + _SHIFT * sparse.eye_array(len(start))).tocsc()
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(laplacian.shape, factors.solve, dtype=float)
    _, vectors = eigsh(laplacian, count, sigma=-_SHIFT, OPinv=inverse, v0=start, tol=1e-10)
    return vectors
