<c>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
    <a n="EventTime"><s>2026-04-19T04:50:30</s></a>
    <a n="Cluster"><i>100</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SubmitHost"><s>&lt;192.0.2.1:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>GridSubmitEvent</s></a>
    <a n="EventTypeNumber"><i>27</i></a>
    <a n="EventTime"><s>2026-04-19T05:02:11</s></a>
    <a n="Cluster"><i>100</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="GridResource"><s>condor xml.example.org xml.example.org:9619</s></a>
</c>
<c>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="EventTypeNumber"><i>1</i></a>
    <a n="EventTime"><s>2026-04-19T05:13:52</s></a>
    <a n="Cluster"><i>100</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="ExecuteHost"><s>&lt;192.0.2.9:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="EventTime"><s>2026-04-19T05:25:33</s></a>
    <a n="Cluster"><i>100</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="ReturnValue"><i>0</i></a>
</c>
<c>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
    <a n="EventTime"><s>2026-04-19T05:50:30</s></a>
    <a n="Cluster"><i>101</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SubmitHost"><s>&lt;192.0.2.1:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>GridSubmitEvent</s></a>
    <a n="EventTypeNumber"><i>27</i></a>
    <a n="EventTime"><s>2026-04-19T06:02:11</s></a>
    <a n="Cluster"><i>101</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="GridResource"><s>condor xml.example.org xml.example.org:9619</s></a>
</c>
<c>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="EventTypeNumber"><i>1</i></a>
    <a n="EventTime"><s>2026-04-19T06:13:52</s></a>
    <a n="Cluster"><i>101</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="ExecuteHost"><s>&lt;192.0.2.9:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="EventTime"><s>2026-04-19T06:25:33</s></a>
    <a n="Cluster"><i>101</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="ReturnValue"><i>0</i></a>
</c>
<c>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
    <a n="EventTime"><s>2026-04-19T06:50:30</s></a>
    <a n="Cluster"><i>102</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SubmitHost"><s>&lt;192.0.2.1:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>GridSubmitEvent</s></a>
    <a n="EventTypeNumber"><i>27</i></a>
    <a n="EventTime"><s>2026-04-19T07:02:11</s></a>
    <a n="Cluster"><i>102</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="GridResource"><s>condor xml.example.org xml.example.org:9619</s></a>
</c>
<c>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="EventTypeNumber"><i>1</i></a>
    <a n="EventTime"><s>2026-04-19T07:13:52</s></a>
    <a n="Cluster"><i>102</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="ExecuteHost"><s>&lt;192.0.2.9:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="EventTime"><s>2026-04-19T07:25:33</s></a>
    <a n="Cluster"><i>102</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="ReturnValue"><i>1</i></a>
</c>
<c>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
    <a n="EventTime"><s>2026-04-19T07:50:30</s></a>
    <a n="Cluster"><i>103</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SubmitHost"><s>&lt;192.0.2.1:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>GridSubmitEvent</s></a>
    <a n="EventTypeNumber"><i>27</i></a>
    <a n="EventTime"><s>2026-04-19T08:02:11</s></a>
    <a n="Cluster"><i>103</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="GridResource"><s>condor xml.example.org xml.example.org:9619</s></a>
</c>
<c>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="EventTypeNumber"><i>1</i></a>
    <a n="EventTime"><s>2026-04-19T08:13:52</s></a>
    <a n="Cluster"><i>103</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="ExecuteHost"><s>&lt;192.0.2.9:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="EventTime"><s>2026-04-19T08:25:33</s></a>
    <a n="Cluster"><i>103</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="ReturnValue"><i>0</i></a>
</c>
<c>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
    <a n="EventTime"><s>2026-04-19T08:50:30</s></a>
    <a n="Cluster"><i>104</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SubmitHost"><s>&lt;192.0.2.1:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>GridSubmitEvent</s></a>
    <a n="EventTypeNumber"><i>27</i></a>
    <a n="EventTime"><s>2026-04-19T09:02:11</s></a>
    <a n="Cluster"><i>104</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="GridResource"><s>condor xml.example.org xml.example.org:9619</s></a>
</c>
<c>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="EventTypeNumber"><i>1</i></a>
    <a n="EventTime"><s>2026-04-19T09:13:52</s></a>
    <a n="Cluster"><i>104</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="ExecuteHost"><s>&lt;192.0.2.9:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="EventTime"><s>2026-04-19T09:25:33</s></a>
    <a n="Cluster"><i>104</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="ReturnValue"><i>0</i></a>
</c>
<c>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
    <a n="EventTime"><s>2026-04-19T09:50:30</s></a>
    <a n="Cluster"><i>105</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SubmitHost"><s>&lt;192.0.2.1:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>GridSubmitEvent</s></a>
    <a n="EventTypeNumber"><i>27</i></a>
    <a n="EventTime"><s>2026-04-19T10:02:11</s></a>
    <a n="Cluster"><i>105</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="GridResource"><s>condor xml.example.org xml.example.org:9619</s></a>
</c>
<c>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="EventTypeNumber"><i>1</i></a>
    <a n="EventTime"><s>2026-04-19T10:13:52</s></a>
    <a n="Cluster"><i>105</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="ExecuteHost"><s>&lt;192.0.2.9:9618&gt;</s></a>
</c>
<c>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="EventTime"><s>2026-04-19T10:25:33</s></a>
    <a n="Cluster"><i>105</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="ReturnValue"><i>1</i></a>
</c>
