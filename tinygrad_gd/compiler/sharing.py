"""The native side of `threads`, as a template of LLVM IR."""

TEXT = """
define internal void @combine(ptr %target, ptr %source, i64 %bytes, i64 %kind) nounwind {{
  switch i64 %kind, label %kind0 [{cases}]
  {combiners}
}}

; Take chunks until none is left. Each gets a copy of the frame, with some words patched.
define internal void @work(ptr %plan) nounwind {{
  {fields}
  br label %claim
claim:
  %chunk = atomicrmw add ptr %NEXT.at, i64 1 seq_cst
  %left = icmp slt i64 %chunk, %COUNT
  br i1 %left, label %copy, label %over
copy:
  %offset = mul i64 %chunk, %WIDTH
  %frame = getelementptr i8, ptr %FRAMES, i64 %offset
  call void @llvm.memcpy.p0.p0.i64(ptr %frame, ptr %FRAME, i64 %SIZE, i1 0)
  %before = mul i64 %chunk, %PATCHED
  br label %patch
patch:
  %k = phi i64 [0, %copy], [%k.then, %patch]
  %row = add i64 %before, %k
  %pair.at = getelementptr [2 x i64], ptr %PATCHES, i64 %row
  %pair = load [2 x i64], ptr %pair.at
  %word = extractvalue [2 x i64] %pair, 0
  %value = extractvalue [2 x i64] %pair, 1
  %word.at = getelementptr i64, ptr %frame, i64 %word
  store i64 %value, ptr %word.at
  %k.then = add i64 %k, 1
  %more = icmp slt i64 %k.then, %PATCHED
  br i1 %more, label %patch, label %run
run:
  call i64 %RUN(ptr %frame, ptr null)
  %bad.at = getelementptr i64, ptr %frame, i64 {BAD}
  %bad = load i64, ptr %bad.at
  %mark.at = getelementptr i64, ptr %FRAME, i64 {BAD}
  atomicrmw or ptr %mark.at, i64 %bad seq_cst
  atomicrmw add ptr %DONE.at, i64 1 seq_cst
  br label %claim
over:
  ret void
}}

; A helper. While it is counted among the users, the plan that it saw stays valid.
define i64 @serve(ptr %board) nounwind {{
entry:
  %users = getelementptr i64, ptr %board, i64 {USERS}
  %seats.at = getelementptr i64, ptr %board, i64 {SEATS}
  %awake = getelementptr i64, ptr %board, i64 {AWAKE}
  atomicrmw add ptr %awake, i64 1 seq_cst
  br label %look
look:
  %looks = phi i64 [0, %entry], [%looked, %pause]
  %seen = load atomic ptr, ptr %board seq_cst, align 8
  %empty = icmp eq ptr %seen, null
  br i1 %empty, label %pause, label %join
join:
  %others = atomicrmw add ptr %users, i64 1 seq_cst
  %seats = load atomic i64, ptr %seats.at seq_cst, align 8
  %plan = load atomic ptr, ptr %board seq_cst, align 8
  %room = icmp slt i64 %others, %seats
  %still = icmp ne ptr %plan, null
  %welcome = and i1 %room, %still
  br i1 %welcome, label %help, label %leave
help:
  call void @work(ptr %plan)
  br label %leave
leave:
  %since = select i1 %room, i64 0, i64 %looks
  atomicrmw sub ptr %users, i64 1 seq_cst
  br label %pause
pause:
  %count = phi i64 [%looks, %look], [%since, %leave]
  {wait}
  %looked = add i64 %count, 1
  %patient = icmp slt i64 %looked, {patience}
  br i1 %patient, label %look, label %sleep
sleep:
  atomicrmw sub ptr %awake, i64 1 seq_cst
  ret i64 0
}}

; Offer a plan, unless another caller has one on offer, and work on it. Then add up the totals, in order.
define internal void @share(ptr %board, ptr %plan) nounwind {{
  {fields}
  %users.at = getelementptr i64, ptr %board, i64 {USERS}
  store i64 0, ptr %NEXT.at
  store i64 0, ptr %DONE.at
  %tried = cmpxchg ptr %board, ptr null, ptr %plan seq_cst seq_cst
  %offered = extractvalue {{ptr, i1}} %tried, 1
  call void @work(ptr %plan)
  br i1 %offered, label %withdraw, label %totals
withdraw:
  store atomic ptr null, ptr %board seq_cst, align 8
  br label %check
check:
  %done = load atomic i64, ptr %DONE.at seq_cst, align 8
  %users = load atomic i64, ptr %users.at seq_cst, align 8
  %all = icmp eq i64 %done, %COUNT
  %alone = icmp eq i64 %users, 0
  %finished = and i1 %all, %alone
  br i1 %finished, label %totals, label %pause
pause:
  {wait}
  br label %check
totals:
  br label %next
next:
  %k = phi i64 [0, %totals], [%k.then, %add]
  %more = icmp slt i64 %k, %TOTALLED
  br i1 %more, label %total, label %over
total:  ; its row: where the target's address is, the first part, the step to the next, its bytes, its kind
  %row.at = getelementptr {{ptr, ptr, i64, i64, i64}}, ptr %TOTALS, i64 %k
  %row = load {{ptr, ptr, i64, i64, i64}}, ptr %row.at
  %target.at = extractvalue {{ptr, ptr, i64, i64, i64}} %row, 0
  %first = extractvalue {{ptr, ptr, i64, i64, i64}} %row, 1
  %step = extractvalue {{ptr, ptr, i64, i64, i64}} %row, 2
  %bytes = extractvalue {{ptr, ptr, i64, i64, i64}} %row, 3
  %kind = extractvalue {{ptr, ptr, i64, i64, i64}} %row, 4
  %target = load ptr, ptr %target.at
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %first, i64 %bytes, i1 0)
  %k.then = add i64 %k, 1
  br label %add
add:
  %part = phi i64 [1, %total], [%part.then, %add]
  %offset = mul i64 %part, %step
  %source = getelementptr i8, ptr %first, i64 %offset
  call void @combine(ptr %target, ptr %source, i64 %bytes, i64 %kind)
  %part.then = add i64 %part, 1
  %others = icmp slt i64 %part.then, %COUNT
  br i1 %others, label %add, label %next
over:
  ret void
}}

; The first plan is never shared. It binds the arguments.
define i64 @follow(ptr %board, ptr %plans, i64 %count, ptr %given) nounwind {{
entry:
  br label %each
each:
  %k = phi i64 [0, %entry], [%k.then, %after]
  %arguments = phi ptr [%given, %entry], [null, %after]
  %plan = getelementptr [{plan_words} x i64], ptr %plans, i64 %k
  {fields}
  %first.at = getelementptr i64, ptr %FRAME, i64 {FIRST}
  %last.at = getelementptr i64, ptr %FRAME, i64 {LAST}
  store i64 %START, ptr %first.at
  store i64 %STOP, ptr %last.at
  %whole = icmp eq i64 %COUNT, 1
  br i1 %whole, label %alone, label %together
alone:
  %result = call i64 %RUN(ptr %FRAME, ptr %arguments)
  br label %after
together:
  call void @share(ptr %board, ptr %plan)
  br label %after
after:
  %status = phi i64 [%result, %alone], [0, %together]
  %k.then = add i64 %k, 1
  %more = icmp slt i64 %k.then, %count
  br i1 %more, label %each, label %over
over:
  ret i64 %status
}}
"""
