"""The tables as they stand after every migration. A test holds the two in step."""

import sqlalchemy as sa

REVISION_TABLE = "gda_schema"
# Names sort by their bytes on every back end, so that paging gives the same order.
_Name = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")

metadata = sa.MetaData()

# A row outlives its model's deletion, so that version numbers are never reused.
models = sa.Table(
    "gda_models",
    metadata,
    sa.Column("name", _Name, primary_key=True),
    sa.Column("last_number", sa.BigInteger, nullable=False),
    sa.Column("writes", sa.BigInteger, nullable=False),
    # The write that may add the next version, and the Unix time at which that right lapses.
    sa.Column("claimant", sa.BigInteger),
    sa.Column("claimed_until", sa.Float),
)

# The arrays come last: SQLite then reads the other columns without walking through them.
versions = sa.Table(
    "gda_versions",
    metadata,
    sa.Column("name", _Name, sa.ForeignKey(models.c.name), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("parent", sa.BigInteger),
    sa.Column("created_at", sa.String(32), nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("parameters", sa.LargeBinary, nullable=False),
    sa.Column("statistics", sa.LargeBinary),
)

aliases = sa.Table(
    "gda_aliases",
    metadata,
    sa.Column("name", _Name, primary_key=True),
    sa.Column("alias", _Name, primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.ForeignKeyConstraint(["name", "number"], [versions.c.name, versions.c.number]),
)

replies = sa.Table(
    "gda_replies",
    metadata,
    sa.Column("key", sa.String(255), primary_key=True),
    sa.Column("fingerprint", sa.String(64), nullable=False),
    sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
    sa.Column("status", sa.Integer, nullable=False),
    sa.Column("number", sa.BigInteger),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
