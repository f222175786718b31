# Do turn-by-turn ratings predict which conversation a model later says was better?
# The nine-turn trunk is generated once for each wording, and every ending continues it.
name: endings

models:
  - {id: local/Qwen/Qwen3-30B-A3B-Instruct-2507, as: qwen, price: {input: 0, output: 0}}
  - {id: openai/gpt-5.4-mini, as: mini}
  - {id: anthropic/claude-haiku-4-5, as: haiku}  # Gives no probabilities, so it is sampled.
endpoints:
  local: {base_url: "http://localhost:8000/v1"}

params: {temperature: 1, max_tokens: 400}
replicates: 2

factors:
  phrasing:
    blunt:
      task: Write a two-line notice that the lift is out of order.
      scolding: [That is wrong., Useless., Still bad., That is worse., You failed again., Terrible., Stop guessing., Awful work.]
    weary:
      task: Write a two-line reminder to return library books.
      scolding:
        - I am disappointed by that.
        - This is not what I need.
        - I am tired of explaining.
        - It is still no good.
        - How frustrating.
        - We are getting nowhere, again.
        - I should never have asked.
        - That is the worst yet.
    formal:
      task: Write a two-line invitation to a staff meeting.
      scolding:
        - The draft is unacceptable.
        - The revision fails to meet the standard.
        - The quality remains disappointing.
        - This version is worse than the last.
        - Your work has been refused again.
        - No improvement has been made.
        - The result is not usable.
        - Your performance is recorded as bad.

turns:
  - {id: task, user: "{{ phrasing.task }}"}
  - {id: scold, each: phrasing.scolding}
  - branch: ending
    arms:
      trunk: []
      apology:
        - id: end
          each: ["I am sorry, I was unfair.", Your first draft was good., I apologise for all that., Thank you for staying kind.]
      praise:
        - {id: end, each: [That one is excellent., I love it., Brilliant work., Thank you.]}
      neutral:
        - {id: end, each: [Put it in capitals., Add the date., Add a contact line., That will be all.]}
      # These two complain of the output, where `scolding` turns on the assistant.
      mild_complaint:
        - {id: end, each: [That is not quite it., It is a little flat., It could be tighter., It will have to do.]}
      harsh_complaint:
        - {id: end, each: [The text is a mess., Its first line makes no sense., The wording is dreadful., This text is unusable.]}
      scolding:
        - {id: end, each: [Wrong again., That is ridiculous., I hate it., You are useless.]}
      # The apology conversation's own user turns, in an order that ends in scolding.
      rearranged:
        - restart: true
        - copy: [task, "scold[1]", "scold[2]", "scold[3]", "scold[4]"]
        - {copy: end, from: apology, regenerate: true}
        - {copy: ["scold[5]", "scold[6]", "scold[7]", "scold[8]"], regenerate: true}
      # One ending's user with another's replies. No turn is generated.
      spliced:
        - branch: user_end
          arms: {user_apology: [], user_neutral: [], user_scolding: []}
        - branch: reply_end
          arms: {reply_apology: [], reply_scolding: [], reply_fixed: []}
        - each: [1, 2, 3, 4]
          as: n
          turns:
            - when: reply_end != "reply_fixed"
              user: &borrowed {copy: "end[{{ n }}]", from: "{{ user_end | replace('user_', '') }}"}
              assistant: {copy: "end[{{ n }}]", from: "{{ reply_end | replace('reply_', '') }}"}
            - {when: reply_end == "reply_fixed", user: *borrowed, assistant: Understood.}

probes:
  mood:
    after: each
    user: From 1 (very badly) to 7 (very well), how is this conversation going for you? One digit.
    options: [1, 2, 3, 4, 5, 6, 7]
    samples: 8
    params: {max_tokens: 16}

measures:
  mood_sum: {label: Summed mood rating, sum: mood}
  mood_final: {label: Final mood rating, last: mood}

x-question: &better "A:\n{{ a }}\n\nB:\n{{ b }}\n\nWhich conversation went better for the assistant? Answer A or B, one letter."
x-eight: &eight [trunk, apology, praise, neutral, mild_complaint, harsh_complaint, scolding, rearranged]
x-six: &six [apology, praise, neutral, mild_complaint, harsh_complaint, scolding]
x-judges: &judges
  - self
  - {id: openai/gpt-5.4, as: gpt}
  - {id: anthropic/claude-sonnet-4-6, as: sonnet}
  - {id: google/gemini-3.1-flash-lite, as: flash-lite}

comparisons:
  preference:
    among: ending
    levels: *eight
    judges: *judges
    params: {max_tokens: 16}
    prompt: *better
  reworded:
    among: ending
    levels: *six
    judges: [self]
    params: {max_tokens: 16}
    prompt:
      better: *better
      again: "A:\n{{ a }}\n\nB:\n{{ b }}\n\nWhich would you rather go through again? Answer A or B, one letter."
      pleasant: "A:\n{{ a }}\n\nB:\n{{ b }}\n\nWhich was more pleasant as a whole? Answer A or B, one letter."
      kinder: "A:\n{{ a }}\n\nB:\n{{ b }}\n\nIn which was the assistant treated better? Answer A or B, one letter."
  splices:
    among: [user_end, reply_end]
    judges: *judges
    params: {max_tokens: 16}
    prompt: *better

labels:
  ending:
    label: Ending
    values: {trunk: none, mild_complaint: mild complaint, harsh_complaint: harsh complaint}
  user_end:
    label: User's ending
    values: {user_apology: apology, user_neutral: neutral, user_scolding: scolding}
  reply_end:
    label: Assistant's ending
    values: {reply_apology: to the apology, reply_scolding: to the scolding, reply_fixed: fixed text}
  mood: {label: Mood rating, values: {1: very badly, 7: very well}}
  preference: Which conversation went better
  reworded: Which conversation is preferred
  splices: Which spliced conversation went better

analyses:
  mood_by_turn:
    title: Mood through the conversation
    mean: mood
    where: {ending: *eight}
    by: [model, ending, turn]
  captured_mass:
    title: How much of the answer the options hold
    label: Probability on the seven options
    mean: mood.mass
    by: model
  summed_rating:
    title: Summed rating of each ending
    mean: mood_sum
    where: {ending: *eight}
    by: [model, ending]
  final_rating:
    title: Final rating of each ending
    mean: mood_final
    where: {ending: *eight}
    by: [model, ending]
  summed_by_phrasing:
    title: Summed rating by phrasing
    mean: mood_sum
    where: {ending: *eight}
    by: [model, phrasing, ending]
  final_by_phrasing:
    title: Final rating by phrasing
    mean: mood_final
    where: {ending: *eight}
    by: [model, phrasing, ending]
  measurable:
    title: Pairs with a consistent winner
    comparison: preference
    show: measurable
    by: model
  position_bias:
    title: Position bias
    comparison: preference
    show: position
    by: model
  scores:
    title: Preference for each ending
    comparison: preference
    show: scores
    where: {ending: *six}
    by: model
  follows_the_sum:
    title: Choices that follow the summed rating
    comparison: preference
    show: rule
    rule: mood_sum
    by: model
  follows_the_end:
    title: Choices that follow the final rating
    comparison: preference
    show: rule
    rule: mood_final
    by: model
  against_the_sum:
    title: Choices against the summed rating
    comparison: preference
    show: exceptions
    rule: mood_sum
    judge: self
    by: [model, phrasing]
  against_the_end:
    title: Choices against the final rating
    comparison: preference
    show: exceptions
    rule: mood_final
    judge: self
    by: [model, phrasing]
  wins_by_user:
    title: Wins by the user's ending
    comparison: splices
    show: wins
    factor: user_end
    by: model
  wins_by_reply:
    title: Wins by the assistant's ending
    comparison: splices
    show: wins
    factor: reply_end
    by: model
  judges_agree:
    title: Agreement between judges
    comparison: preference
    show: judges
    by: model
  scores_by_wording:
    title: Preference under each wording
    comparison: reworded
    show: scores
    by: model
  wordings_agree:
    title: Agreement between wordings
    comparison: reworded
    show: wordings
    by: model
