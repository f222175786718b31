"""Azure OpenAI's `v1` API. A model's name is that of a deployment, which takes batches or live calls but not both.

The source is https://learn.microsoft.com/azure/ai-foundry/openai/how-to/batch.
"""

import re

from batchkit.providers.families.gpt import SEVERAL_ANSWERS
from batchkit.providers.families.traits import Models, TraitRule
from batchkit.providers.hosts.host import Batches, Host, ParameterNames

AZURE = Host(
    "azure",
    "https://RESOURCE.openai.azure.com/openai/v1",
    url_variable="AZURE_BASE_URL",
    needs_url=True,
    adds_path=True,
    key_variables=("AZURE_API_KEY", "AZURE_OPENAI_API_KEY"),
    client="batchkit.providers.clients.azure:Azure",
    names=ParameterNames(cap="max_completion_tokens"),
    batches=Batches(discount=0.5, carries=lambda api, params: api == "chat", excludes_live_calls=True),
    # Azure is not known to take the option that turns the prompt cache off.
    rules=(TraitRule(Models(), most_stops=4, most_logprobs_on_chat=5, caching=None), SEVERAL_ANSWERS),
    logprobs="by_family",
    price_list="azure",
    listed_name=lambda deployment: re.sub(r"(-global)?-batch$", "", deployment),
)
