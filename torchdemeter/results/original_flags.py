"""The flag of the original DEMETER2 for each prior precision."""

PRECISION_FLAGS = {
    "hairpin_offset": "hairpin_l2_lambda",
    "off_target": "hp_unpred_l2_lambda",
    "screen_offset": "CL_l2_lambda",
    "gene_mean": "gene_l2_lambda",
    "gene_deviation": "rel_gene_l2_lambda",
    "seed_mean": "seed_l2_lambda",
    "seed_deviation": "rel_seed_l2_lambda",
}
