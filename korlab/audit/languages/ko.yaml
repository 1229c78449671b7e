script: Hangul
letters: ㄱ-ㅣ
syllables: 가-힣
max_tokens_per_letter: 1.25
hazards:
  - test: becomes
    text: A한글
    other: "a\u1112\u1161\u11ab\u1100\u1173\u11af"
    problem: lowercasing breaks Hangul syllables into jamo
    remedy: Use a cased model, or one that was trained with strip_accents off.
  - test: becomes
    text: ㅎㅎ
    other: "\u1112\u1112"
    fails: false
    problem: NFKC swaps chat jamo such as ㅎㅎ for conjoining jamo, so they do not decode back
    remedy: If you show decoded text, map them back, or choose a tokenizer that applies NFC.
  - test: unknown
    text: "\u1112\u1161\u11ab\u1100\u116e\u11a8\u110b\u1165 \u1100\u1173\u11af\u110c\u1161\u1105\u1173\u11af \u110b\u1175\u11b0\u1102\u1173\u11ab\u1103\u1161"
    other: 한국어 글자를 읽는다
    fails: false
    problem: Hangul in NFD input becomes unknown tokens
    remedy: Apply NFC to text before it reaches the tokenizer.
probes:
  - 소파 옆 전등 켜 줘
  - 아이 방을 좀 더 따뜻하게 해 줘
  - 지금 몇 시야?
  - ㅎㅎ 고마워 ㅋㅋㅋ
  - turn off the porch light
  - 내 iPhone을 찾아 줘
  - Spotify에서 재즈 틀어 줘
  - 떡볶이랑 똠얌꿍 주문해 줘
  - lamp_hall_2 꺼 줘
  - 192.168.0.7 연결 확인해
  - 18:30에 깨워 줘
  - nas.local 열어 줘
