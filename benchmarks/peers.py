"""Two published ways to count non-zero coefficients, written here from their descriptions.

Both take a centred X with columns of norm 1, and a centred y.
"""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from howsparse.solvers import sqrt_lasso


class DebiasedCount:
    """Debiased Lasso p-values (Zhang and Zhang, 2014), counted by closed testing with Simes."""

    def __init__(self, X: np.ndarray) -> None:
        n, p = X.shape
        self.X, self.penalty = X, np.sqrt(np.log(p) / n)
        self.directions = np.empty_like(X)
        for j in range(p):
            others = np.delete(X, j, axis=1)
            own = X[:, j] - others @ sqrt_lasso(others, X[:, j], 0.8 * self.penalty).coef
            self.directions[:, j] = own / np.linalg.norm(own)

    def __call__(self, y: np.ndarray) -> int:
        n, p = self.X.shape
        coef = sqrt_lasso(self.X, y, self.penalty).coef
        residual, spare = y - self.X @ coef, 1 - np.count_nonzero(coef) / n
        own_effects = np.einsum("ij,ij->j", self.directions, self.X) * coef
        z = (residual @ self.directions + spare * own_effects) / np.sqrt(np.mean(residual**2))
        pvalues = np.sort(2 * norm.sf(np.abs(z)))
        count = 0
        while np.any(pvalues[count:] <= np.linspace(0, 0.05, p - count + 1)[1:]):
            count += 1
        return count


def count_susie_sets(X: np.ndarray, y: np.ndarray, n_effects: int) -> int:
    """SuSiE's distinct 95% credible sets with correlations of at least 0.5 (Wang et al., 2020)."""
    n, p = X.shape
    ratios = np.r_[0, np.geomspace(1, 100 * n, 25)][:, None]
    shrinkages = ratios / (1 + ratios)
    inclusion, fitted = np.zeros((n_effects, p)), np.zeros((n_effects, n))
    uncertainty, active, variance = np.zeros(n_effects), np.zeros(n_effects, bool), y @ y / n
    for _ in range(100):
        previous = variance
        for effect in range(n_effects):
            fitted[effect] = 0
            slopes = (y - fitted.sum(axis=0)) @ X
            evidence = (shrinkages * slopes**2 / variance - np.log1p(ratios)) / 2
            totals = logsumexp(evidence, axis=1)
            prior = int(np.argmax(totals))
            shrinkage, active[effect] = shrinkages[prior, 0], prior > 0
            inclusion[effect] = np.exp(evidence[prior] - totals[prior])
            fitted[effect] = X @ (inclusion[effect] * shrinkage * slopes)
            second_moment = inclusion[effect] @ (shrinkage * (shrinkage * slopes**2 + variance))
            uncertainty[effect] = second_moment - fitted[effect] @ fitted[effect]
        variance = (np.sum((y - fitted.sum(axis=0)) ** 2) + uncertainty.sum()) / n
        if abs(variance / previous - 1) < 1e-4:
            break
    found = set()
    for chances in inclusion[active]:
        ranked = np.argsort(chances)[::-1]
        credible = ranked[: np.count_nonzero(np.cumsum(chances[ranked]) < 0.95) + 1]
        if np.abs(np.atleast_2d(np.corrcoef(X[:, credible].T))).min() >= 0.5:
            found.add(tuple(sorted(credible)))
    return len(found)
