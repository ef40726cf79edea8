"""A claim on a model's next version, by a write that other servers keep overtaking."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("gda_models", sa.Column("claimant", sa.BigInteger))
    op.add_column("gda_models", sa.Column("claimed_until", sa.Float))
