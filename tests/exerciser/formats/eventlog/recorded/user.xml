<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.270</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.270</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_SUBMIT</s></a>
    <a n="TriggerEventTypeNumber"><i>0</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.292</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.292</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_SUBMIT</s></a>
    <a n="TriggerEventTypeNumber"><i>0</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="Cluster"><i>3</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.305</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>3</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.305</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_SUBMIT</s></a>
    <a n="TriggerEventTypeNumber"><i>0</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.323</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.323</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_SUBMIT</s></a>
    <a n="TriggerEventTypeNumber"><i>0</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="Cluster"><i>5</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.340</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>5</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.340</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=schedd_5326_c57f&gt;</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_SUBMIT</s></a>
    <a n="TriggerEventTypeNumber"><i>0</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobHeldEvent</s></a>
    <a n="Cluster"><i>3</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.487</s></a>
    <a n="HoldReason"><s>Cannot expand $$ expression (DOLLAR).</s></a>
    <a n="HoldReasonCode"><i>0</i></a>
    <a n="EventTypeNumber"><i>12</i></a>
    <a n="HoldReasonSubCode"><i>0</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>3</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.487</s></a>
    <a n="HoldReason"><s>Cannot expand $$ expression (DOLLAR).</s></a>
    <a n="HoldReasonCode"><i>0</i></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="HoldReasonSubCode"><i>0</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_HELD</s></a>
    <a n="TriggerEventTypeNumber"><i>12</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>3</i></a>
    <a n="MyType"><s>FileTransferEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.550</s></a>
    <a n="EventTypeNumber"><i>40</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>3</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.550</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_FILE_TRANSFER</s></a>
    <a n="TriggerEventTypeNumber"><i>40</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>3</i></a>
    <a n="MyType"><s>FileTransferEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.623</s></a>
    <a n="EventTypeNumber"><i>40</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>3</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:46.623</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_FILE_TRANSFER</s></a>
    <a n="TriggerEventTypeNumber"><i>40</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SlotName"><s>slot1_1@localhost</s></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.582</s></a>
    <a n="ExecuteHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=ep&gt;</s></a>
    <a n="ExecuteProps"><c>
        <a n="Cpus"><i>1</i></a>
        <a n="Disk"><i>2048</i></a>
        <a n="Memory"><i>128</i></a>
        <a n="CondorScratchDir"><s>/srv/grid/condor/execute/ep/dir_5414</s></a>
    </c></a>
    <a n="EventTypeNumber"><i>1</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SlotName"><s>slot1_1@localhost</s></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.582</s></a>
    <a n="ExecuteHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=ep&gt;</s></a>
    <a n="ExecuteProps"><c>
        <a n="Cpus"><i>1</i></a>
        <a n="Disk"><i>2048</i></a>
        <a n="Memory"><i>128</i></a>
        <a n="CondorScratchDir"><s>/srv/grid/condor/execute/ep/dir_5414</s></a>
    </c></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_EXECUTE</s></a>
    <a n="TriggerEventTypeNumber"><i>1</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Size"><i>125</i></a>
    <a n="MyType"><s>JobImageSizeEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.618</s></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="EventTypeNumber"><i>6</i></a>
    <a n="ResidentSetSize"><i>4584</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Size"><i>125</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.618</s></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="ResidentSetSize"><i>4584</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_IMAGE_SIZE</s></a>
    <a n="TriggerEventTypeNumber"><i>6</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SlotName"><s>slot1_2@localhost</s></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.630</s></a>
    <a n="ExecuteHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=ep&gt;</s></a>
    <a n="ExecuteProps"><c>
        <a n="Cpus"><i>1</i></a>
        <a n="Disk"><i>2048</i></a>
        <a n="Memory"><i>128</i></a>
        <a n="CondorScratchDir"><s>/srv/grid/condor/execute/ep/dir_5421</s></a>
    </c></a>
    <a n="EventTypeNumber"><i>1</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SlotName"><s>slot1_2@localhost</s></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.630</s></a>
    <a n="ExecuteHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=ep&gt;</s></a>
    <a n="ExecuteProps"><c>
        <a n="Cpus"><i>1</i></a>
        <a n="Disk"><i>2048</i></a>
        <a n="Memory"><i>128</i></a>
        <a n="CondorScratchDir"><s>/srv/grid/condor/execute/ep/dir_5421</s></a>
    </c></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_EXECUTE</s></a>
    <a n="TriggerEventTypeNumber"><i>1</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Size"><i>125</i></a>
    <a n="MyType"><s>JobImageSizeEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.661</s></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="EventTypeNumber"><i>6</i></a>
    <a n="ResidentSetSize"><i>4400</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Size"><i>125</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.661</s></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="ResidentSetSize"><i>4400</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_IMAGE_SIZE</s></a>
    <a n="TriggerEventTypeNumber"><i>6</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>6</i></a>
    <a n="MyType"><s>FileTransferEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.666</s></a>
    <a n="EventTypeNumber"><i>40</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>6</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.666</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_FILE_TRANSFER</s></a>
    <a n="TriggerEventTypeNumber"><i>40</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="ToE"><c>
        <a n="How"><s>OF_ITS_OWN_ACCORD</s></a>
        <a n="Who"><s>itself</s></a>
        <a n="When"><i>1799144807</i></a>
        <a n="HowCode"><i>0</i></a>
        <a n="ExitCode"><i>0</i></a>
        <a n="ExitBySignal"><b v="f"/></a>
    </c></a>
    <a n="Cpus"><i>1</i></a>
    <a n="Disk"><i>2048</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Memory"><i>128</i></a>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="CpusUsage"><r>0.0</r></a>
    <a n="DiskUsage"><i>14</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.702</s></a>
    <a n="SentBytes"><r>0.0</r></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="RequestCpus"><i>1</i></a>
    <a n="RequestDisk"><i>1000</i></a>
    <a n="ReturnValue"><i>0</i></a>
    <a n="ReceivedBytes"><r>0.0</r></a>
    <a n="RequestMemory"><i>32</i></a>
    <a n="RunLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="RunRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TotalSentBytes"><r>0.0</r></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="TotalLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeExecuteUsage"><i>0</i></a>
    <a n="TotalRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeSlotBusyUsage"><i>1</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="TotalReceivedBytes"><r>0.0</r></a>
</c>
<c>
    <a n="ToE"><c>
        <a n="How"><s>OF_ITS_OWN_ACCORD</s></a>
        <a n="Who"><s>itself</s></a>
        <a n="When"><i>1799144807</i></a>
        <a n="HowCode"><i>0</i></a>
        <a n="ExitCode"><i>0</i></a>
        <a n="ExitBySignal"><b v="f"/></a>
    </c></a>
    <a n="Cpus"><i>1</i></a>
    <a n="Disk"><i>2048</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Memory"><i>128</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>1</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="CpusUsage"><r>0.0</r></a>
    <a n="DiskUsage"><i>14</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.702</s></a>
    <a n="SentBytes"><r>0.0</r></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="RequestCpus"><i>1</i></a>
    <a n="RequestDisk"><i>1000</i></a>
    <a n="ReturnValue"><i>0</i></a>
    <a n="ReceivedBytes"><r>0.0</r></a>
    <a n="RequestMemory"><i>32</i></a>
    <a n="RunLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="RunRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TotalSentBytes"><r>0.0</r></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TotalLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeExecuteUsage"><i>0</i></a>
    <a n="TotalRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeSlotBusyUsage"><i>1</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="TotalReceivedBytes"><r>0.0</r></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_TERMINATED</s></a>
    <a n="TriggerEventTypeNumber"><i>5</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>6</i></a>
    <a n="MyType"><s>FileTransferEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.727</s></a>
    <a n="EventTypeNumber"><i>40</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>6</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.727</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_FILE_TRANSFER</s></a>
    <a n="TriggerEventTypeNumber"><i>40</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="ToE"><c>
        <a n="How"><s>OF_ITS_OWN_ACCORD</s></a>
        <a n="Who"><s>itself</s></a>
        <a n="When"><i>1799144807</i></a>
        <a n="HowCode"><i>0</i></a>
        <a n="ExitCode"><i>3</i></a>
        <a n="ExitBySignal"><b v="f"/></a>
    </c></a>
    <a n="Cpus"><i>1</i></a>
    <a n="Disk"><i>2048</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Memory"><i>128</i></a>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="CpusUsage"><r>0.0</r></a>
    <a n="DiskUsage"><i>14</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.786</s></a>
    <a n="SentBytes"><r>0.0</r></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="RequestCpus"><i>1</i></a>
    <a n="RequestDisk"><i>1000</i></a>
    <a n="ReturnValue"><i>3</i></a>
    <a n="ReceivedBytes"><r>0.0</r></a>
    <a n="RequestMemory"><i>32</i></a>
    <a n="RunLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="RunRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TotalSentBytes"><r>0.0</r></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="TotalLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeExecuteUsage"><i>0</i></a>
    <a n="TotalRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeSlotBusyUsage"><i>1</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="TotalReceivedBytes"><r>0.0</r></a>
</c>
<c>
    <a n="ToE"><c>
        <a n="How"><s>OF_ITS_OWN_ACCORD</s></a>
        <a n="Who"><s>itself</s></a>
        <a n="When"><i>1799144807</i></a>
        <a n="HowCode"><i>0</i></a>
        <a n="ExitCode"><i>3</i></a>
        <a n="ExitBySignal"><b v="f"/></a>
    </c></a>
    <a n="Cpus"><i>1</i></a>
    <a n="Disk"><i>2048</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Memory"><i>128</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>2</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="CpusUsage"><r>0.0</r></a>
    <a n="DiskUsage"><i>14</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.786</s></a>
    <a n="SentBytes"><r>0.0</r></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="RequestCpus"><i>1</i></a>
    <a n="RequestDisk"><i>1000</i></a>
    <a n="ReturnValue"><i>3</i></a>
    <a n="ReceivedBytes"><r>0.0</r></a>
    <a n="RequestMemory"><i>32</i></a>
    <a n="RunLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="RunRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TotalSentBytes"><r>0.0</r></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TotalLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeExecuteUsage"><i>0</i></a>
    <a n="TotalRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeSlotBusyUsage"><i>1</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="TotalReceivedBytes"><r>0.0</r></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_TERMINATED</s></a>
    <a n="TriggerEventTypeNumber"><i>5</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>3</i></a>
    <a n="MyType"><s>FileTransferEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.827</s></a>
    <a n="EventTypeNumber"><i>40</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>3</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.827</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_FILE_TRANSFER</s></a>
    <a n="TriggerEventTypeNumber"><i>40</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>ExecuteEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SlotName"><s>slot1_1@localhost</s></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.839</s></a>
    <a n="ExecuteHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=ep&gt;</s></a>
    <a n="ExecuteProps"><c>
        <a n="Cpus"><i>1</i></a>
        <a n="Disk"><i>2048</i></a>
        <a n="Memory"><i>128</i></a>
        <a n="CondorScratchDir"><s>/srv/grid/condor/execute/ep/dir_5455</s></a>
    </c></a>
    <a n="EventTypeNumber"><i>1</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="SlotName"><s>slot1_1@localhost</s></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.839</s></a>
    <a n="ExecuteHost"><s>&lt;127.0.0.1:21202?addrs=127.0.0.1-21202&amp;alias=localhost&amp;noUDP&amp;sock=ep&gt;</s></a>
    <a n="ExecuteProps"><c>
        <a n="Cpus"><i>1</i></a>
        <a n="Disk"><i>2048</i></a>
        <a n="Memory"><i>128</i></a>
        <a n="CondorScratchDir"><s>/srv/grid/condor/execute/ep/dir_5455</s></a>
    </c></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_EXECUTE</s></a>
    <a n="TriggerEventTypeNumber"><i>1</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Size"><i>125</i></a>
    <a n="MyType"><s>JobImageSizeEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.868</s></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="EventTypeNumber"><i>6</i></a>
    <a n="ResidentSetSize"><i>4548</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Size"><i>125</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.868</s></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="ResidentSetSize"><i>4548</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_IMAGE_SIZE</s></a>
    <a n="TriggerEventTypeNumber"><i>6</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>5</i></a>
    <a n="MyType"><s>FileTransferEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.898</s></a>
    <a n="EventTypeNumber"><i>40</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Type"><i>5</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.898</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_FILE_TRANSFER</s></a>
    <a n="TriggerEventTypeNumber"><i>40</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="Daemon"><s>starter</s></a>
    <a n="MyType"><s>RemoteErrorEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="ErrorMsg"><s>STARTER at 127.0.0.1 failed to send file(s) to &lt;127.0.0.1:21202&gt;: |Error: reading from file /srv/grid/condor/execute/ep/dir_5455/missing.txt: (errno 2) No such file or directory; SHADOW failed to receive file(s) from &lt;127.0.0.1:46259&gt;</s></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.910</s></a>
    <a n="ExecuteHost"><s>slot1_1@ep@localhost</s></a>
    <a n="HoldReasonCode"><i>13</i></a>
    <a n="EventTypeNumber"><i>21</i></a>
    <a n="HoldReasonSubCode"><i>2</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobEvictedEvent</s></a>
    <a n="Reason"><s>Transfer output files failure at execution point slot1_1@ep@localhost while sending files to access point localhost. Details: reading from file /srv/grid/condor/execute/ep/dir_5455/missing.txt: (errno 2) No such file or directory</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.917</s></a>
    <a n="SentBytes"><r>0.0</r></a>
    <a n="Checkpointed"><b v="f"/></a>
    <a n="ReceivedBytes"><r>0.0</r></a>
    <a n="RunLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="RunRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="EventTypeNumber"><i>4</i></a>
    <a n="TerminatedNormally"><b v="f"/></a>
    <a n="TerminatedAndRequeued"><b v="f"/></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Reason"><s>Transfer output files failure at execution point slot1_1@ep@localhost while sending files to access point localhost. Details: reading from file /srv/grid/condor/execute/ep/dir_5455/missing.txt: (errno 2) No such file or directory</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.917</s></a>
    <a n="SentBytes"><r>0.0</r></a>
    <a n="Checkpointed"><b v="f"/></a>
    <a n="ReceivedBytes"><r>0.0</r></a>
    <a n="RunLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="RunRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TerminatedNormally"><b v="f"/></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_EVICTED</s></a>
    <a n="TerminatedAndRequeued"><b v="f"/></a>
    <a n="TriggerEventTypeNumber"><i>4</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>EXAMPLE-CE1</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobHeldEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.936</s></a>
    <a n="HoldReason"><s>Transfer output files failure at execution point slot1_1@ep@localhost while sending files to access point localhost. Details: reading from file /srv/grid/condor/execute/ep/dir_5455/missing.txt: (errno 2) No such file or directory</s></a>
    <a n="HoldReasonCode"><i>12</i></a>
    <a n="EventTypeNumber"><i>12</i></a>
    <a n="HoldReasonSubCode"><i>2</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:47.936</s></a>
    <a n="HoldReason"><s>Transfer output files failure at execution point slot1_1@ep@localhost while sending files to access point localhost. Details: reading from file /srv/grid/condor/execute/ep/dir_5455/missing.txt: (errno 2) No such file or directory</s></a>
    <a n="HoldReasonCode"><i>12</i></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="HoldReasonSubCode"><i>2</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_HELD</s></a>
    <a n="TriggerEventTypeNumber"><i>12</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAbortedEvent</s></a>
    <a n="Reason"><s>Python-initiated action (by user gridex)</s></a>
    <a n="Cluster"><i>3</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:48.078</s></a>
    <a n="EventTypeNumber"><i>9</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Reason"><s>Python-initiated action (by user gridex)</s></a>
    <a n="Cluster"><i>3</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:48.078</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_ABORTED</s></a>
    <a n="TriggerEventTypeNumber"><i>9</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAbortedEvent</s></a>
    <a n="Reason"><s>Python-initiated action (by user gridex)</s></a>
    <a n="Cluster"><i>5</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:48.085</s></a>
    <a n="EventTypeNumber"><i>9</i></a>
</c>
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Reason"><s>Python-initiated action (by user gridex)</s></a>
    <a n="Cluster"><i>5</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:48.085</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_ABORTED</s></a>
    <a n="TriggerEventTypeNumber"><i>9</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
<c>
    <a n="ToE"><c>
        <a n="How"><s>OF_ITS_OWN_ACCORD</s></a>
        <a n="Who"><s>itself</s></a>
        <a n="When"><i>1799144807</i></a>
        <a n="HowCode"><i>0</i></a>
        <a n="ExitCode"><i>0</i></a>
        <a n="ExitBySignal"><b v="f"/></a>
    </c></a>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAbortedEvent</s></a>
    <a n="Reason"><s>Python-initiated action (by user gridex)</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:48.094</s></a>
    <a n="EventTypeNumber"><i>9</i></a>
</c>
<c>
    <a n="ToE"><c>
        <a n="How"><s>OF_ITS_OWN_ACCORD</s></a>
        <a n="Who"><s>itself</s></a>
        <a n="When"><i>1799144807</i></a>
        <a n="HowCode"><i>0</i></a>
        <a n="ExitCode"><i>0</i></a>
        <a n="ExitBySignal"><b v="f"/></a>
    </c></a>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>JobAdInformationEvent</s></a>
    <a n="Reason"><s>Python-initiated action (by user gridex)</s></a>
    <a n="Cluster"><i>4</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2027-01-05T10:26:48.094</s></a>
    <a n="EventTypeNumber"><i>28</i></a>
    <a n="TriggerEventTypeName"><s>ULOG_JOB_ABORTED</s></a>
    <a n="TriggerEventTypeNumber"><i>9</i></a>
    <a n="JOB_GLIDEIN_ResourceName"><s>$$(GLIDEIN_ResourceName:Unknown)</s></a>
</c>
