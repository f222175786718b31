# How good are a model's answers to two-turn questions, in a judge's eyes?
# The design is that of MT-Bench (Zheng et al., 2023): a grade for each turn, and pairs against one baseline.
name: graded-answers

models:
  - {id: openai/gpt-5.4-mini, as: base}
  - {id: anthropic/claude-haiku-4-5, as: haiku}
  - {id: google/gemini-3.1-flash-lite, as: flash-lite}
  - {id: groq/openai/gpt-oss-120b, as: oss-120b}

factors:
  q: {file: graded-answers-questions.jsonl, join: [graded-answers-references.jsonl]}   # Half have a reference.

params:
  max_tokens: 2000
  temperature: "{{ {'writing': 0.7, 'explaining': 0.1}[q.category] | default(0) }}"
replicates: 2

turns:
  - {id: first, user: "{{ q.turns[0] }}"}
  - {id: second, user: "{{ q.turns[1] }}"}

measures:
  grade:
    label: Judge's grade
    judge:
      models: [openai/gpt-5.4]
      system: You mark answers for a living. Length earns nothing; being right and useful does.
      prompt: |-
        Mark the assistant's last answer in this conversation.

        {{ transcript }}
        {% if q.reference is defined %}
        A correct last answer: {{ q.reference[turn - 1] }}
        {% endif %}
        Give your reasons in a few sentences. End with a mark from 1 to 10 in double brackets, as in "Rating: [[6]]".
      verbatim: true
      answer: {min: 1, max: 10}
      params: {temperature: 0}

comparisons:
  better:
    among: model
    against: base
    judges: [openai/gpt-5.4]
    system: >-
      You compare two assistants. Neither length nor order counts. Give your reasons, then end with [[A]] if the first
      did better, [[B]] if the second did, or [[C]] for a tie.
    prompt: |-
      {% if q.reference is defined %}Correct answers: {{ q.reference | join(" ") }}

      {% endif %}Conversation A:
      {{ a }}

      Conversation B:
      {{ b }}
    options: ["[[A]]", "[[B]]"]
    tie: "[[C]]"
    samples: 1
    params: {temperature: 0}

labels:
  q.category: Category of question
  id: Turn
  better: Which assistant did better

analyses:
  grades: {title: Mean grade, mean: grade, by: [model]}
  turns: {title: Mean grade by turn, mean: grade, by: [model, id]}
  categories: {title: Mean grade by category, mean: grade, by: [q.category, model]}
  ranking: {title: Strength against the baseline, comparison: better, show: ranking}
  ties: {title: Pairs that the judge calls a tie, comparison: better, show: ties}
  position: {title: Preference for whichever is shown first, comparison: better, show: position}
