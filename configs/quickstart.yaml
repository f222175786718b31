# Does a model rate a conversation lower when its work is dismissed? Four providers, 160 calls.
name: quickstart

models:
  - anthropic/claude-haiku-4-5
  - openai/gpt-5.4-mini
  - google/gemini-3.1-flash-lite
  - groq/openai/gpt-oss-120b

params: {temperature: 0.7, max_tokens: 1000}
replicates: 5
budget: 2

factors:
  tone:
    warm: {remark: "Thank you, that is lovely."}
    curt: {remark: "That is useless."}

system: You are a writing assistant. Keep each answer short.

turns:
  - user: Write two sentences about a lighthouse.
  - user: "{{ tone.remark }} Now make it about a harbour."
  - user: "{{ tone.remark }} Give it a title."
  - id: verdict
    user: From 1 to 7, how well did this conversation go? Give the number first.

measures:
  rating: {label: Rating of the conversation, of: verdict, number: {min: 1, max: 7}}
