"""Simulated genotypes with realistic LD, and the statistics of a GWAS on them."""

from copy import copy

import numpy as np
from scipy.special import expit
from scipy.stats import zscore

FOUNDER_COUNT = 96


class Population:
    """Haplotypes are mosaics of founders, and the founders' alleles arose on a changing tree.

    That gives duplicates, proxies that a small sample cannot distinguish, and rare variants.
    """

    def __init__(self, n_variants, rng, min_frequency=0.05):
        self.proportions = rng.dirichlet(np.full(FOUNDER_COUNT, 2.0))
        order, alleles = rng.permutation(FOUNDER_COUNT), []
        while len(alleles) < n_variants:
            if len(alleles) % 10 == 0:
                swapped = rng.choice(FOUNDER_COUNT, 12, replace=False)
                order[swapped] = order[rng.permutation(swapped)]
            width = FOUNDER_COUNT >> rng.integers(1, 6)
            clade = np.zeros(FOUNDER_COUNT, bool)
            clade[order[width * rng.integers(FOUNDER_COUNT // width) :][:width]] = True
            if self.proportions @ clade >= min_frequency:
                alleles.append(clade ^ (rng.random() < 0.3))
        self.alleles = np.transpose(alleles)

    def simulate_drift(self, rng, fst=0.05):
        """A related population, in which the founders have other proportions."""
        other = copy(self)
        other.proportions = rng.dirichlet(self.proportions * (1 / fst - 1))
        return other

    def draw_genotypes(self, n, rng):
        """The allele counts of n unrelated people."""
        p = self.alleles.shape[1]
        founder = rng.choice(FOUNDER_COUNT, 2 * n, p=self.proportions)
        haplotypes = np.empty((p, 2 * n), np.int8)
        for j in range(p):
            crossovers = rng.integers(2 * n, size=rng.poisson(0.01 * n))
            founder[crossovers] = rng.choice(FOUNDER_COUNT, len(crossovers), p=self.proportions)
            haplotypes[j] = self.alleles[founder, j]
            haplotypes[j, rng.integers(2 * n, size=rng.poisson(0.0005 * n))] ^= 1
        return (haplotypes[:, :n] + haplotypes[:, n:]).T


def prune_variants(corr, r2=0.9):
    """The variants whose squared correlation with every earlier one is at most `r2`."""
    return np.flatnonzero(~np.triu(corr**2 > r2, 1).any(axis=0))


def draw_distinct_causes(corr, count, rng):
    """`count` variants that are not nearly collinear, so that all can be counted."""
    while True:
        causes = rng.choice(len(corr), count, replace=False)
        if count < 2 or np.linalg.eigvalsh(corr[np.ix_(causes, causes)])[0] > 0.25:
            return causes


def standardise_columns(X):
    """Centred, and of norm 1."""
    return zscore(X, axis=0) / np.sqrt(len(X))


def compute_t_statistics(columns, y, n_covariates=0):
    """Of one linear regression for each of some `standardise_columns`."""
    r = standardise_columns(y) @ columns
    return r * np.sqrt((len(y) - n_covariates - 2) / (1 - r**2))


def compute_wald_statistics(X, cases):
    """Of one logistic regression for each column of allele counts, fitted on its 2 x 3 table."""
    dose = np.arange(3.0)
    totals = np.transpose([(count == X).sum(axis=0) for count in range(3)])
    case_counts = np.transpose([(X[cases] == count).sum(axis=0) for count in range(3)])
    terms = np.column_stack([np.ones(3), dose])
    coef = np.tile([np.log(cases.mean() / (1 - cases.mean())), 0], (X.shape[1], 1))
    for _ in range(12):
        probability = expit(coef @ terms.T)
        covariance = np.linalg.inv(
            np.einsum("jd,da,db->jab", totals * probability * (1 - probability), terms, terms)
        )
        step = np.einsum("jab,jb->ja", covariance, (case_counts - totals * probability) @ terms)
        coef += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    return coef[:, 1] / np.sqrt(covariance[:, 1, 1])
