"""Models, their versions and aliases, and the replies kept for retries."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    name = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")
    op.create_table(
        "gda_models",
        sa.Column("name", name, primary_key=True),
        sa.Column("last_number", sa.BigInteger, nullable=False),
        sa.Column("writes", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "gda_versions",
        sa.Column("name", name, sa.ForeignKey("gda_models.name"), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("parent", sa.BigInteger),
        sa.Column("created_at", sa.String(32), nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("parameters", sa.LargeBinary, nullable=False),
        sa.Column("statistics", sa.LargeBinary),
    )
    op.create_table(
        "gda_aliases",
        sa.Column("name", name, primary_key=True),
        sa.Column("alias", name, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["name", "number"], ["gda_versions.name", "gda_versions.number"]),
    )
    op.create_table(
        "gda_replies",
        sa.Column("key", sa.String(255), primary_key=True),
        sa.Column("fingerprint", sa.String(64), nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("number", sa.BigInteger),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
