"""Which steps a worker takes.

A grid names both an endpoint's address and the variable that holds its key. So whoever can submit can have any
variable that a worker serves sent to an address of their own, and a worker must serve only what is meant for that.
"""

import re
from collections.abc import Collection

from batchkit.errors import InputError
from batchkit.providers.models import KEY_VARIABLES
from batchkit.settings import Settings
from batchkit.store.steps import ANYONE, SIMULATOR

_OTHERS = (
    "ANTHROPIC OPENAI GEMINI GOOGLE GROQ BATCHKIT CELERY FLOWER REDIS POSTGRES "
    "AWS AZURE ARM GCP GCLOUD CLOUDSDK ALIBABA IBMCLOUD OCI DIGITALOCEAN HCLOUD LINODE CLOUDFLARE CF HEROKU FLY VERCEL "
    "GITHUB GH GITLAB CI ACTIONS DOCKER KUBE KUBERNETES VAULT CONSUL NOMAD TF TFE NPM PYPI UV "
    "HF HUGGINGFACE HUGGING WANDB DATABRICKS JUPYTER JUPYTERHUB SLACK STRIPE SENTRY DD DATADOG SSH GPG"
)
_CREDENTIAL = re.compile(
    rf"^({'|'.join(_OTHERS.split())})_|SECRET|PRIVATE|SIGNING|ENCRYPTION|PASSWORD|SESSION|ACCESS_KEY", re.IGNORECASE
)


def served(settings: Settings, named: Collection[str] = ()) -> set[str]:
    """The needs that a worker with these settings meets. `named` are further variables that endpoints may use."""
    present = {name for name, value in settings.environ.items() if value.strip()}
    if not present.issuperset(named):  # The message leaves it out, in case it is the key itself.
        raise InputError("--endpoint-key takes the name of a variable that is set, such as LOCAL_PASS.")
    keys = {name for name in present if name.endswith(("_KEY", "_TOKEN")) and not _CREDENTIAL.search(name)}
    return {
        ANYONE,
        *(provider for provider, names in KEY_VARIABLES.items() if present.intersection(names)),
        *(f"endpoint.{name}" for name in keys.union(named)),
        *([SIMULATOR] if settings.simulator_url else []),
    }
